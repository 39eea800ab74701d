"""Moved to reading.py."""

from ppml_hf.public.table_models.reading import open_questions, question_rows

__all__ = ["open_questions", "question_rows"]
