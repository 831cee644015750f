"""Reads format 1, which the first release wrote."""
