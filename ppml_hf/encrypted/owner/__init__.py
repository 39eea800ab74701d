"""Pictures under keyed block and pixel permutations."""
