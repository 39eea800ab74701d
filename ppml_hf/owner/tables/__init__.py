"""Drafting a schema from an owner's table."""
