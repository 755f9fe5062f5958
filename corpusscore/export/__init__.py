"""What leaves corpusscore: the choice of a run's pairs, their rejects, and mended or repaired files."""
