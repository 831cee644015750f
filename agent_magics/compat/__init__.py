"""Other libraries' names, on top of the native API."""
