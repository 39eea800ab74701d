from ppml_hf.workflows.forecast.tables import simulated_summary as simulated_summary
