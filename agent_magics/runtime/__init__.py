"""What a chat runs in: the session, the outermost call, and the means of waiting for several things at once."""
