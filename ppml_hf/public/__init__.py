"""What holds no secret: formats, readers, models and public probabilities."""
