"""Torch layers that several models share."""
