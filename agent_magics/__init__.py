"""Conversations between language-model agents, inline in Jupyter. Start with `%load_ext agent_magics`."""

import importlib

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi. Each is imported when first used, so that loading is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("coding")


def load_ipython_extension(shell: object) -> None:
    importlib.import_module("agent_magics.commands.magics").register(shell)
