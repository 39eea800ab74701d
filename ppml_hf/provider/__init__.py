"""The provider's side: training and serving, with no key and no sensitive value."""
