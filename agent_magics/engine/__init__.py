"""Agents, turns and chats. Each room imports only those after it: chats, turns, doors, agents, tools, runtime."""
