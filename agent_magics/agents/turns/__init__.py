"""How one agent comes to one message."""
