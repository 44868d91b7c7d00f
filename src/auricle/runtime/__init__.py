"""Find a checkpoint, compile a network, cache it and run it. Callers see arrays in and arrays out."""
