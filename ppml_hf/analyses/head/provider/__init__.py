"""A classifier from pooled picture summaries."""
