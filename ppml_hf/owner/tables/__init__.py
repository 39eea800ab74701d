"""Planning, sanitizing and querying an owner's table."""
