"""A curious provider. These modules get what was uploaded, and cannot import the owner's code."""
