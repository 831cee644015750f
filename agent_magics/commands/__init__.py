"""What a person types: the magics, and the `agent-magics` command."""
