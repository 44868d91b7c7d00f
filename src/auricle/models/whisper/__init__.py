"""OpenAI's Whisper: its log-mel input, and its encoder's states."""

from auricle.models.whisper.mel import WhisperMel
from auricle.models.whisper.model import Whisper

__all__ = ["Whisper", "WhisperMel"]
