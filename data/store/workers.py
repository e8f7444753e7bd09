from .transaction import Workers

__all__ = ["Workers"]
