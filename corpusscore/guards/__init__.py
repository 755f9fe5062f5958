"""Checks that need no model. No torch."""
