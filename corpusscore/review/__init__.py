"""Reviewing a run: the pairs to offer, and what the ranking learns from a user's decisions."""
