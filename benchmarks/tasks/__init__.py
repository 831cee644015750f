"""Plain requests with checkable answers, for scoring a model as the product drives it."""

PAUSE = "Press Enter for the next request."
