"""A release on disk, and the one table of its kinds."""
