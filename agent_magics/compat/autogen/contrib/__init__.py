"""Classic AutoGen's further agents and capabilities. Each file is imported only when a lesson names it."""
