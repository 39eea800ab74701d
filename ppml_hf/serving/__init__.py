"""Asking a model that stays at its provider."""
