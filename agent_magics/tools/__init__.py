"""Users' functions as tools: how they are described to a model, and how its calls are checked and run."""
