"""Runs generated code, isolated by the operating system."""
