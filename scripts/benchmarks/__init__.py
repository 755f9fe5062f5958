"""The subcommands of benchmark.py, each with `add_arguments` and `run`, and the helpers that they share."""
