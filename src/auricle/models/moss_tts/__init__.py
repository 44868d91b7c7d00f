"""MOSS-TTS-Nano: text, and perhaps a voice's codes, to the codes of speech, one frame at a time."""
