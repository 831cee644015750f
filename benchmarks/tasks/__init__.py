"""Plain requests with checkable answers, for scoring a model as the product drives it."""
