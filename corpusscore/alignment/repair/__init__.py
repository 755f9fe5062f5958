"""`corpusscore repair`: decide what becomes of each line, and write the result."""
