"""A site's half of a regression."""
