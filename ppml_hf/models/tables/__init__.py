"""Trained table models: how they answer, and how they are stored."""
