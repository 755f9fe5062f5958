"""The run folder: its manifest and table, resuming, selecting pairs, and learning from marks."""
