"""Trained models, and the scores that all kinds of them share."""
