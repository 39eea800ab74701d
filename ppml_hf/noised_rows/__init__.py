"""What owner and provider share of noised rows: the noise that a release declares, and k-anonymity."""
