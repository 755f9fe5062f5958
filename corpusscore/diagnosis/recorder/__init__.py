"""The parts of the Watchdog: what it keeps of each step, how it replays one, and what it concludes."""
