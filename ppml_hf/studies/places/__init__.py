"""The kinds of place that can be a study's exchange, each with what its library would get wrong."""
