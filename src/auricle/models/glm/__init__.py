"""GLM-TTS's voice front end: a recording's speech tokens, speaker embedding and prompt mel."""

from auricle.models.glm.mel import GlmMel
from auricle.models.glm.speaker.model import GlmSpeaker
from auricle.models.glm.tokens.model import GlmTokens, GlmTokensVllm

__all__ = ["GlmMel", "GlmSpeaker", "GlmTokens", "GlmTokensVllm"]
