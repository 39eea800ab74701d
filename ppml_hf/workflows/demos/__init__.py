"""One short run of a mode, playing owner and provider in turn."""
