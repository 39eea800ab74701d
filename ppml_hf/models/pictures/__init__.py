"""Loading, running and saving picture models."""
