"""WhisperVQ, the speech tokenizer."""
