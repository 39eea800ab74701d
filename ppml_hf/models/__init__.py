"""Running a picture model, and scoring any model."""
