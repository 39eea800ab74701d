"""Noise, ε and the ledger."""
