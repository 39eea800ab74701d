"""Making a release, and paying for it."""
