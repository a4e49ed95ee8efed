"""What every other part uses: pytree components, input checks, compensated sums and safe writes."""
