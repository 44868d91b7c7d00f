"""MOSS-Audio-Tokenizer-Nano: 48 kHz stereo to 12.5 frames a second of 16 codes, and back."""

from auricle.models.moss_codec.model import MossCodec

__all__ = ["MossCodec"]
