"""Per-pair gradients, the first bad layer and the watchdog."""
