"""The four ways out to the world: a model, the executor, the person and a tool. Each is a chain of links."""
