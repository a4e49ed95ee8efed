"""A JAX simulator for online non-convex learning."""

import lazy_loader

# The names in __init__.pyi load on first use, so that the command line answers before JAX is imported.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
