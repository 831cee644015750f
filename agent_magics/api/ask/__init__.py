"""`%%ask`: a conversation about the notebook."""
