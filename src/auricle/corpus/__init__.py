"""The main job: recordings in, a training corpus out."""
