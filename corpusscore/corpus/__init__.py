"""Read and write pairs. No torch."""
