"""Measurements behind docs/results.md. Each runs as `python -m benchmarks.NAME`."""
