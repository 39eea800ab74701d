"""What the project needs to build its manual. None of it is installed."""
