"""A chat under way in a notebook: its cards, its buttons, and a kernel that hears them while it is busy."""
