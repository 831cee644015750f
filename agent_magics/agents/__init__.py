"""What agents and groups are. Nothing here makes one speak."""
