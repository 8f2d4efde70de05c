"""Every learner in every environment, through every solver.

For each model: simulation against `Exact()`, the default prediction against simulation, and the
gradient of a simulation against differences. Compiling takes about ten seconds a model, so
different learners share each game, and the tests run a subset. Name learners or environments to
run only those.
"""

import sys
import time

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxrl_fluct as jf

SHORT, LONG, RUNS = 3, 30, 40_000
GRADIENT_BATCHES, GRADIENT_RUNS = 256, 256
# Over all pairs, some hundred thousand numbers are compared.
STANDARD_ERRORS = 5.5
# What a closure may miss by: of the largest standard deviation, and of the largest variance.
MEAN_ALLOWANCE, COVARIANCE_ALLOWANCE = 0.05, 0.1


def learners():
    cooling = jf.ExponentialDecay(1.0, 0.05, 0.5)
    return {
        "boltzmann": jf.QLearning(0.1, cooling, discount=0.5),
        "greedy": jf.QLearning(0.1, epsilon=0.3, discount=0.5),
        "counterfactual": jf.QLearning(0.1, 0.5, discount=0.5, counterfactual=True),
        "sarsa": jf.Sarsa(0.1, 0.5, discount=0.5),
        "adjusted": jf.FrequencyAdjustedQLearning(0.5, 0.5, discount=0.5, beta=0.1),
        "attraction": jf.ExperienceWeightedAttraction(0.5, 0.9, 0.8, 0.5, initial_experience=3),
        "cross": jf.CrossLearning(0.05),
        "gradient": jf.GradientBandit(0.2),
        "no-baseline": jf.GradientBandit(0.1, baseline=False),
        "natural": jf.NaturalPolicyGradient(0.01),
    }


def environments():
    rng = np.random.default_rng(0)

    def chain(*shape):
        return rng.dirichlet(np.full(shape[0], 3.0), shape)

    return {
        "non-square": jf.MatrixGame(*rng.random((2, 2, 3))),
        "delayed": jf.MatrixGame(*rng.random((2, 2, 2)), delayed=True, memory="others"),
        "memory": jf.PricingDuopoly(2),
        "noisy": jf.MatrixGame(*rng.random((2, 2, 2)), noise=0.2),
        "three-players": jf.MatrixGame(*rng.random((3, 2, 2, 2))),
        "markov": jf.MarkovGame(chain(2, 2, 2), rng.random((2, 2, 2, 2))),
        "episodes": jf.MDP(chain(3, 2), rng.random((3, 2, 3)), terminal=2),
        "gaussian": jf.Bandit([0.2, 0.8, 0.5], [0.3, 0.1, 0.2]),
        "bernoulli": jf.BernoulliBandit([0.3, 0.7]),
        "switching": jf.SwitchingBandit([[0.2, 0.8], [0.7, 0.4]], 0.1, bernoulli=True),
        "instances": jf.RandomInstance(jf.BernoulliBandit([0.4, 0.6]), uniform={"means": 0.3}),
    }


def check(environment, *names):
    """Hold these learners in this environment to the contract, and say how each part went."""
    try:
        model = jf.Learning(environments()[environment], *map(learners().get, names))
    except ValueError as error:
        assert "cross" in names and environment in ("noisy", "gaussian"), error
        return ["incompatible"]
    # Moved models have other weak types, and would otherwise compile again.
    model, saves = moved(model, 0.0), [*range(1, SHORT + 1), LONG]
    simulation = jf.simulate(model, LONG, RUNS)
    smooth = "greedy" not in names
    if model.n_states is None:
        assert _refuses(ValueError, "simulate", lambda: jf.predict(model, LONG))
        return ["only simulated", _gradient(model, smooth, _simulated_slope)]

    exact = jf.predict(model, SHORT, jf.Exact(), saves[:-1], throw=False)
    # Quadrature cannot follow a greedy choice past the first noisy reward, and must say so.
    assert exact.ok.all() or (exact.ok[0] and not smooth), exact.problem
    _compare(simulation, exact, 0, 0)
    prediction = jf.predict(model, LONG, save_at=saves, throw=False)
    assert prediction.ok.all() or not smooth, prediction.problem
    _compare(simulation, prediction, MEAN_ALLOWANCE, COVARIANCE_ALLOWANCE)
    return [
        f"exact to step {exact.steps[exact.ok].max()}",
        "prediction agrees" if prediction.ok.all() else "prediction declined",
        _gradient(model, smooth, _exact_slope),
    ]


def _compare(simulation, other, mean_allowance, covariance_allowance):
    simulation, other = jax.device_get((simulation, other))
    for save in np.flatnonzero(other.ok):
        step = other.steps[save]
        largest = np.max(simulation.var[step])
        allowances = {"mean": mean_allowance * largest**0.5, "cov": covariance_allowance * largest}
        for name, allowance in allowances.items():
            gap = np.abs(getattr(simulation, name)[step] - getattr(other, name)[save])
            noise = getattr(simulation, f"{name}_se")[step]
            # An event that no run met leaves a standard error of zero.
            unseen = 10 / RUNS * (largest if name == "cov" else largest**0.5) + 1e-12
            excess = (gap / (STANDARD_ERRORS * noise + allowance + unseen)).max()
            assert excess < 1, f"{name} at step {step}: {excess:.2f} times the limit"


def _gradient(model, smooth, true_slope):
    @jax.jit
    def slope(key):
        return jax.jvp(lambda x: _simulated(moved(model, x), key), (0.0,), (1.0,))[1]

    if not smooth:
        assert _refuses(jf.BiasedGradient, "sensitivity", lambda: slope(0))
        return "gradient refused"
    mean, error = _mean_and_error(slope)
    truth, own_error = true_slope(model)
    excess = np.abs(mean - truth) / (STANDARD_ERRORS * np.hypot(error, own_error) + 1e-7)
    assert excess.max() < 1, f"gradient: {excess.max():.2f} times the limit"
    assert (np.abs(truth) > 10 * error).any(), "the gradient is lost in its noise"
    return "gradient right"


def moved(model, x):
    """`model` with each number scaled by its own multiple of `x`, apart from rows that sum to 1."""
    weights = iter(np.random.default_rng(0).uniform(0.5, 1.5, 100))

    def move(path, leaf):
        fixed = getattr(path[-1], "name", "") in ("transitions", "start_weights", "worst")
        return leaf if fixed or not eqx.is_inexact_array(leaf) else leaf * (1 + next(weights) * x)

    return jax.tree.map_with_path(move, model)


def _moments(result):
    return jnp.concatenate([result.mean[-1], result.var[-1]])


def _simulated(model, key):
    return _moments(jf.simulate(model, SHORT, GRADIENT_RUNS, key, save_at=[SHORT]))


def _mean_and_error(estimate, batches=GRADIENT_BATCHES):
    samples = np.array([estimate(key) for key in range(batches)])
    return samples.mean(0), samples.std(0, ddof=1) / batches**0.5


def _exact_slope(model, h=1e-5):
    saves = list(range(1, SHORT + 1))
    up, down = (_moments(jf.predict(moved(model, x), SHORT, jf.Exact(), saves)) for x in (h, -h))
    return (up - down) / (2 * h), 0


def _simulated_slope(model, h=0.02):
    def difference(key, h):
        up, down = (jf.simulate(moved(model, x), LONG, RUNS, 1000 + key) for x in (h, -h))
        gaps = [getattr(up, name) - getattr(down, name) for name in ("mean", "var")]
        return np.concatenate([gap[SHORT] for gap in gaps]) / (2 * h)

    # Of fourth order, since a coordinate without noise has no standard error to hide the second.
    return _mean_and_error(lambda key: (4 * difference(key, h) - difference(key, 2 * h)) / 3, 24)


def _refuses(kind, remedy, call):
    try:
        call()
    except kind as error:
        return remedy in str(error)
    return False


def seatings(environment, names):
    """Groups of learners to seat together. Those that expect a refusal play alone."""
    alone = {"greedy", "cross"} if environment == "noisy" else {"greedy"}
    shared, seats = [n for n in names if n not in alone], len(environments()[environment].players)
    groups = [(shared * seats)[i : i + seats] for i in range(0, len(shared), seats)]
    return groups + [[name] for name in names if name in alone]


def main(chosen):
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_disable_most_optimizations", True)
    if unknown := chosen - {*environments(), *learners()}:
        sys.exit(f"choose from {[*environments(), *learners()]}, got {sorted(unknown)}")
    places, names = ([n for n in own if n in chosen] or own for own in (environments(), learners()))
    failures = 0
    for environment in places:
        for group in seatings(environment, names):
            start = time.perf_counter()
            try:
                verdict = ", ".join(check(environment, *group))
            except (AssertionError, ValueError, jf.UnreliableResult) as error:
                verdict, failures = f"FAILED: {error}", failures + 1
            elapsed = time.perf_counter() - start
            print(
                f"{environment:14} {' + '.join(group):38} {elapsed:3.0f} s  {verdict}", flush=True
            )
        jax.clear_caches()
    print(f"{len(places) * len(names)} pairs of a learner and an environment: {failures} failures")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main(set(sys.argv[1:]))
