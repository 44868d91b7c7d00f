"""From the SOURCE arguments to recordings, without opening any audio."""
