"""Sealing an owner's pictures."""
