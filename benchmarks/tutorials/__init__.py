"""Runs the official tutorials of AutoGen and AgentScope, unchanged, from a checkout of each."""
