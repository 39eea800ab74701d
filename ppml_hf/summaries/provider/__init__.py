"""One model from several owners' releases."""
