"""Keeping compiled programs from one command to the next."""

import warnings

import jax
import platformdirs


def use_compilation_cache(enabled: bool) -> None:
    """Store every compiled program in the user's cache folder, or where JAX is told to."""
    if not enabled:
        jax.config.update("jax_enable_compilation_cache", False)
        return
    if jax.config.jax_compilation_cache_dir is None:  # pyright: ignore[reportAttributeAccessIssue]
        try:
            folder = platformdirs.user_cache_dir("jaxrl_fluct", ensure_exists=True)
        except OSError as error:
            warnings.warn(f"compiled programs will not be kept: {error}", stacklevel=2)
            return
        jax.config.update("jax_compilation_cache_dir", folder)
    # JAX's default keeps only slow compilations, but the many quick ones add up.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
