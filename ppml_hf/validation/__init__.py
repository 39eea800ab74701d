"""Scoring a model on people whose predictions never leave their site."""
