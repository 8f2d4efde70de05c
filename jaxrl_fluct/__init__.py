"""Simulate, predict and differentiate the fluctuations of reinforcement learning."""

import sys
from types import ModuleType

import lazy_loader

# `__init__.pyi` lists the public names. They load on first use, so `--help` never imports JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing the subpackage `sensitivity` would otherwise hide the function of that name.
        if not (name == "sensitivity" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
