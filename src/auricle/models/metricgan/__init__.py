"""SpeechBrain's MetricGAN+: noisy 16 kHz speech in, cleaner speech out."""

from auricle.models.metricgan.model import MetricGanPlus

__all__ = ["MetricGanPlus"]
