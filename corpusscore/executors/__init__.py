"""Where the work on shards runs: in this process, in a pool of processes, or on a Dask cluster."""
