"""From an owner's table to noised rows and queries."""
