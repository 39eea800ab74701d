"""What can be learned from noisy totals. Each analysis has a folder, and what they share lies beside them."""
