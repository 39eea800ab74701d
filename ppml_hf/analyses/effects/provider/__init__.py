"""What the provider makes of a study's analyses."""
