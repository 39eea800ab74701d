"""A ViT head from pooled sealed releases."""
