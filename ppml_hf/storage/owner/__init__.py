"""The files that never leave an owner's machine."""
