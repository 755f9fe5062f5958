"""The run folder: manifest, chunks, resume and export."""
