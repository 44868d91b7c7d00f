"""The whole job, from a raw conversation to a corpus: its input, its peer, and the scoring of both sides' clips."""
