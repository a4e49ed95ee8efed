"""All that reads or rewrites a user's program, or sets compiler options. A JAX upgrade touches only this."""
