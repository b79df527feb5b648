"""One file a family of losses."""

from trainables.losses.base import Loss

__all__ = ["Loss"]
