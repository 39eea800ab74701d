"""A site's side of a study."""
