"""What a worker does with one shard: read, cut, encode and commit."""
