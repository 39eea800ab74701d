"""Answering queries. Nothing here sees a key, and nothing keeps a query."""
