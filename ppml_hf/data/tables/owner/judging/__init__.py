"""Judging what a column of a private table is, by its cells first and its header second."""
