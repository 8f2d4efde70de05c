"""Experiment files, the shipped experiments and the papers' figures.

Nothing is imported here, so that listing the experiments loads no JAX.
"""
