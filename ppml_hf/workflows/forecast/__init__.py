"""The dry run of a table: every way to release it, simulated at home."""

from ppml_hf.workflows.forecast.forecasting import forecast_table

__all__ = ["forecast_table"]
