"""Reading and writing pairs in every format, without torch."""
