"""The native API: opening a call, running chats, and their results. `autogen` and `agentscope` translate onto it."""
