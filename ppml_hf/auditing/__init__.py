"""What a curious provider would learn, measured for the owner."""
