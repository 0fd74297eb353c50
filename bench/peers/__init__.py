"""Each workload as its best peer would do it, at the settings that suit the peer best."""
