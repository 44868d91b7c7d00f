"""Which shard each recording belongs to, and which shards have work to do."""
