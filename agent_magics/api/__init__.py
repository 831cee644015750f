"""The names that users call. They translate their arguments and hand over to the engine."""
