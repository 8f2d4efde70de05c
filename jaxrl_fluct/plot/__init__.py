"""Pictures of results. Each function draws on an optional `ax`, and returns the axes."""

__all__ = []
