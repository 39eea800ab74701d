"""A site's data, scored by the models that a study validates."""
