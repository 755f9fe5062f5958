"""A module for each command: its Python function, `run` for the command line, and its steps."""
