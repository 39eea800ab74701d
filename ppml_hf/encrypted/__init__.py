"""Pictures under keyed permutations (Horio et al.). Here lies what owner and provider both read."""
