"""The embedded model: llama.cpp in a process of its own, so its logs and crashes stay out of the kernel."""
