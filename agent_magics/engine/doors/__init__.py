"""The ways out to the world: a model, the executor, the person and chance. Replay and recording wrap each."""
