"""Turns what earlier releases stored into today's types, as it is loaded."""
