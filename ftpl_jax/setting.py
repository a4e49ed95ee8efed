"""What is known before play begins."""

from ftpl_jax.components import Component, static
from ftpl_jax.domains import Domain


class Setting(Component):
    """What a learner may know before round 1. It holds no losses.

    Attributes:
        domain: The action set.
        rounds: The horizon T.
        lipschitz: One round's Lipschitz constant in the l1 norm, stated or estimated, or None.
    """

    domain: Domain
    rounds: int = static()
    lipschitz: float | None = None
