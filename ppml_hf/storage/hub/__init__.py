"""Uploads to the Hub, and the checks before them."""
