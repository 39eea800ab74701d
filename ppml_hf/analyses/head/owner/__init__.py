"""Summarizing an owner's pictures."""
