"""Moved to card.py."""

from ppml_hf.public.table_models.card import score_table, verdict

__all__ = ["score_table", "verdict"]
