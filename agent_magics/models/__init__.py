"""From an `llm_config` and a history to a model's reply."""
