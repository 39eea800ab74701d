"""Trained table classifiers: how they answer, and how they are stored."""
