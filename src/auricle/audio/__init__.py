"""Read, write, resample and take spectra. Nothing here knows of any model."""

from auricle.audio.sound import Audio, AudioLike, as_audio

__all__ = ["Audio", "AudioLike", "as_audio"]
