"""Simulate, predict and differentiate the fluctuations of reinforcement learning."""

import lazy_loader

# `__init__.pyi` lists the public names. They load on first use, so `--help` never imports JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
