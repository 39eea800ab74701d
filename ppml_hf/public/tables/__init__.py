"""Tables: reading them, their schema, the noise that a release declares, and trained classifiers."""
