"""How partial counts reach their ad's shard, through the counts topic."""
