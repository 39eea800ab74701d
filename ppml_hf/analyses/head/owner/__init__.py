"""An owner's pictures and their features, as the site of the head takes them."""
