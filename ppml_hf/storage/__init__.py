"""Files: where they lie, how they are written whole, and the formats that all modes share."""
