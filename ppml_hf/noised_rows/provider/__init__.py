"""Training classifiers on pooled table releases."""
