"""What is measured on a pair: a file for each family of signals, and their catalogue."""
