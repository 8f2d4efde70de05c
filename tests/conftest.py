import jax
import matplotlib
import pytest

jax.config.update("jax_enable_x64", True)
matplotlib.use("Agg")


@pytest.fixture
def float32():
    """Run a test with JAX's default precision, as most users do."""
    with jax.enable_x64(False):
        yield
