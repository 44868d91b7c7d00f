"""CAM++, the speaker encoder."""
