"""The other side of the sandbox: what runs in the fork server and its children. Imports stay few and light."""
