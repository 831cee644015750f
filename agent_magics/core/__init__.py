"""The data and the helpers that every other part shares."""
