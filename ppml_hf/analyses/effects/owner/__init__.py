"""A site's table, read for the analyses of a study."""
