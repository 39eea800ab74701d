"""A linear head on the features of a frozen picture model, in a summary or a study."""
