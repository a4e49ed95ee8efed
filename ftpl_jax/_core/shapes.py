"""The shapes of arrays, for signatures. They document the code and are not checked as it runs.

`dim` is the number of coordinates in an action, and `n` the number of points in a batch. A batch is stored
as columns, `[dim, n]`, since XLA vectorises along the last axis and `dim` is often small. A function that
has two different counts spells its shapes out. There `#n` means n or 1, and `*batch` any number of axes.
"""

import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

Scalar = Float[Array, ""]
IntScalar = Int[Array, ""]
BoolScalar = Bool[Array, ""]
Key = PRNGKeyArray

Vector = Float[Array, "dim"]  # one action with its leaves laid end to end, or one direction
Column = Float[Array, "dim 1"]  # a vector that broadcasts against `Points`
Points = Float[Array, "dim n"]  # n vectors side by side
Values = Float[Array, "n"]  # one number for each point
ScalarOrVector = Scalar | Vector  # one number for all coordinates, or one for each

# The same in NumPy, for code that runs on the host.
HostVector = Float[np.ndarray, "dim"]
HostPoints = Float[np.ndarray, "dim n"]
HostValues = Float[np.ndarray, "n"]
