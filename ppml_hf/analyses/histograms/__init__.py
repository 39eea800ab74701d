"""What owner and provider share of a table summary: its levels, its totals and its release."""
