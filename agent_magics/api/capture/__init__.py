"""Stands between other libraries and their models, so that their calls get our cards, budget and replay.

A hook in the HTTP client turns a request into an `Exchange`, on whichever thread made it. The engine's thread performs
it as an effect, and answers the exchange. `docs/architecture.md` follows one call.
"""
