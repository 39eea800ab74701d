"""A site's table, as a study's questions reach it."""
