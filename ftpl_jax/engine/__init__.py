"""The scanned round step, and its spread over seeds, cores and devices."""
