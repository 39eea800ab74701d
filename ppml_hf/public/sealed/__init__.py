"""Sealed pictures: the codebook, the backbone and the release."""
