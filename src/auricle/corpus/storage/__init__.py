"""The corpus on disk: format 1."""
