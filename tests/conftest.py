import gc

import jax
import matplotlib
import pytest

jax.config.update("jax_enable_x64", True)
matplotlib.use("Agg")
# Most of the suite's time is tracing, which these two slow down.
jax.config.update("jax_include_full_tracebacks_in_locations", False)
gc.set_threshold(100_000, 20, 100)

# These test the engine as users get it, or run enough steps to repay optimised code.
OPTIMISED = (
    "tests/simulation/",
    "tests/test_docs.py",
    "tests/experiments/test_closure_figures.py",
    "tests/learning/test_published.py",
    "tests/learning/test_reinforce.py",
    "tests/prediction/test_auto.py",
    "tests/prediction/test_gradients.py::test_the_default_gradient",
)


@pytest.fixture(autouse=True)
def quick_compilation(request):
    """All the other tests spend their time compiling, not running."""
    is_quick = not request.node.nodeid.startswith(OPTIMISED)
    jax.config.update("jax_disable_most_optimizations", is_quick)


@pytest.fixture
def float32():
    """Run a test with JAX's default precision, as most users do."""
    with jax.enable_x64(False):
        yield
