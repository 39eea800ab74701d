"""A classifier of a table from each column's noisy histograms, in a summary or a study."""
