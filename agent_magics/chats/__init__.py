"""The conversation loop, and the ways to start it: anew, from earlier steps, in a sequence or in a batch."""
