"""What all picture modes share: choosing columns and reading a source."""
