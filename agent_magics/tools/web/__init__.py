"""`--web`: searching, and reading pages."""
