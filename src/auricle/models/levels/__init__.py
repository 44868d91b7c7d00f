"""Measurements that need no network: loudness, peak, clipping and bandwidth."""

from auricle.models.levels.model import Levels

__all__ = ["Levels"]
