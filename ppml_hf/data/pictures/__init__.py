"""Pictures and their sources, as every picture mode reads them."""
