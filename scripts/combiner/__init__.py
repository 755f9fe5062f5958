"""The parts of scripts/fit_combiner.py."""
