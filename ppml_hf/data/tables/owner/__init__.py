"""An owner's table: drafting its schema, and reading its rows for a release."""
