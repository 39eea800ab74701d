"""The result of a study that validates models."""
