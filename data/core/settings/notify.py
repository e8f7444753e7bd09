from .sections import NotifySettings

__all__ = ["NotifySettings"]
