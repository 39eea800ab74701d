"""From owners' noisy totals to a population, synthetic rows and classifiers."""
