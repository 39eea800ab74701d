"""A study that validates models which exist."""

from ppml_hf.analyses.analysis import Analysis
from ppml_hf.errors import PpmlError


def Validating() -> Analysis:
    raise PpmlError("This version of ppml-hf reads `validate`, but cannot run it.")
