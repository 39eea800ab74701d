"""From an owner's table to noisy totals."""
