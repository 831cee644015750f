"""What a person sees: cards and buttons in a notebook, plain text in a terminal, and exports."""
