"""The client of a provider's server."""
