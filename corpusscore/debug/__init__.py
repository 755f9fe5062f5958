"""Debugging a training run: the Watchdog and `diagnose`. Only their own commands import it."""
