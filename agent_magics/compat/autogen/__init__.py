"""Classic AutoGen's names, translated onto the native API. Only this package reads AutoGen's dicts."""
