"""A study. Its file, messages and exchange lie here, a site in `owner/` and the coordinator in `provider/`."""
