"""Silero VAD: how likely each 32 ms of a recording is to be speech."""

from auricle.models.silero.model import Silero, load_silero
from auricle.models.silero.sizes import FRAME, RATE

__all__ = ["FRAME", "RATE", "Silero", "load_silero"]
