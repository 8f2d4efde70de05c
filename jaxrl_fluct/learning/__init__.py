"""Learners and environments joined into models."""

from .learning import Learning

__all__ = ["Learning"]
