"""The run folder: its manifest, table and decisions, and the unfinished work that resuming needs."""
