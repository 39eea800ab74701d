"""Moved to folder.py."""

from ppml_hf.public.table_models.folder import Lineage as Origin

__all__ = ["Origin"]
