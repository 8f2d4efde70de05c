PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test notebooks lint benchmark gpu

# Each call writes to a new folder, so no earlier result is replaced.
demo: $(VENV)/.installed
	$(BIN)/jaxrl-fluct run delayed-game --out results/delayed-game-$$(date +%Y%m%d-%H%M%S)

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal -m "not notebook"

notebooks: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -m notebook

lint: $(VENV)/.installed-test $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python -m benchmarks.suite

# Needs Python 3.12 or newer. JAX_PLATFORMS makes a missing GPU an error, not a slow CPU run.
gpu:
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/python -m pip install -qq -e . "jax[cuda12]==0.11.2" pytest
	JAX_PLATFORMS=cuda .venv-gpu/bin/python -m pytest -q tests/simulation/test_simulate.py \
		tests/simulation/test_gradients.py tests/prediction/test_taylor.py
	JAX_PLATFORMS=cuda .venv-gpu/bin/python -m benchmarks.gpu

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -qq -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -qq -e ".[$*]"
	touch $@
