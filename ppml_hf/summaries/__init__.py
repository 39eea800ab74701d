"""Releases: an analysis that each owner runs at home, and the pooling of what they send."""
