"""Scoring a model at home."""
