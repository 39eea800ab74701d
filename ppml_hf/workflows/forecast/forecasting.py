from ppml_hf.workflows.forecast.tables import forecast_rows as forecast_rows
from ppml_hf.workflows.forecast.tables import forecast_table as forecast_table
