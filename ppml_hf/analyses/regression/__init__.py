"""Regression across sites: its questions, its planner, and the model and report that it builds."""
