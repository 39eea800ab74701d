"""The dry run: each way to release tables or pictures, simulated at home."""

from ppml_hf.workflows.forecast.tables import forecast_table as forecast_table
