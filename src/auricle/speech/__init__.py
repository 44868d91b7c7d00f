"""Speak a text in a cloned voice: its preparation, voices, and the scheduler that every caller shares."""
