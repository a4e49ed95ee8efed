"""Where work runs and is kept: random streams, threads and devices, the chunk store, several processes."""
