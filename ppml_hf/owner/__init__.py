"""The data owner's side: keys, plain data and the drawing of noise."""
