"""Training studies: optimizers, rates and seeds side by side, and the table of hints on a GPT-2."""

import lazy_loader

# The command line imports this package, and must answer before JAX is imported.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
