"""Drawing the noise, and keeping account of what it has cost."""
