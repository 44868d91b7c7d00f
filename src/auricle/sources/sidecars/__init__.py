"""Sidecars: files beside a recording that label it. `reader` pairs them with recordings, and the rest parse them."""
