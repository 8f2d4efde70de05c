"""The `jaxrl-fluct` command. JAX is imported only by the subcommands that compute."""

from .entry import main

__all__ = ["main"]
