"""Text from a model or a user, as HTML or Markdown that can neither run nor fetch anything."""
