"""What every use of a table shares: reading it, and its schema."""
