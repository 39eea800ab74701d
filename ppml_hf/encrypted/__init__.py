"""Encrypted pictures: the public facts about a key, cards and checks."""
