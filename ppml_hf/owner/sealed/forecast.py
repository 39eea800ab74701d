"""Roughly what accuracy to expect, read off the curve of benchmarks/sealed.py."""

import numpy as np

from ppml_hf.public.sealed.codebook import Codebook

# The noise in a class's mean falls with pictures × c², so one curve serves every ε. CIFAR-10, ten classes.
EVIDENCE = (0.5, 2, 7, 14, 38, 90, 210, 370, 850, 5000)
ACCURACY = (0.10, 0.16, 0.30, 0.41, 0.60, 0.77, 0.87, 0.91, 0.93, 0.94)


def expected_accuracy(pictures_per_class: float, codebook: Codebook) -> float:
    return float(np.interp(np.log(pictures_per_class * codebook.gain**2), np.log(EVIDENCE), ACCURACY))


def forecast(pictures_per_class: float, codebook: Codebook) -> str:
    alone, pooled = (expected_accuracy(owners * pictures_per_class, codebook) for owners in (1, 4))
    return (
        f"With {pictures_per_class:,.0f} pictures a class at ε = {codebook.epsilon:g}, expect roughly {alone:.0%} on "
        f"ten classes as distinct as CIFAR-10's, or {pooled:.0%} if four such owners pool. Classes that the frozen "
        "backbone tells apart less well, such as medical findings, do far worse."
    )
