"""Reading documents, and searching them and an agent's notes by words and by meaning."""
