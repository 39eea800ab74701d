"""Argument parsing and printing. Heavy imports wait inside the commands, so that --help is quick."""
