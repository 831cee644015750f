"""Joins a class, whose model then becomes the default."""

from __future__ import annotations

import getpass
import os
from typing import Any

from agent_magics.api.session import configure, the_session
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.redaction import protect
from agent_magics.display.words import allowance
from agent_magics.models import background, class_tokens, keys, transport
from agent_magics.models.addresses import base_url, is_loopback, without_password
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.provider_errors import ProviderError
from agent_magics.models.providers import CLASS


def join(url: str, *, with_new_token: bool = False) -> str:
    """Gives a line for the student. Asks for the token, unless one that still works is stored for that address."""
    address = base_url(
        url if "://" in url else f"http{'s' * (not is_loopback(f'//{url}'))}://{url}", CLASS, from_variable=True
    )
    if address != without_password(address) or not (address.startswith("https:") or is_loopback(address)):
        raise UsageError("A class's address starts with https://, and holds no token. Ask your teacher for it.")
    known = None if with_new_token else class_tokens.stored().get(address)
    if not (answer := known and _greeting(address, known)):
        token = _typed_token(address, "Your stored token no longer works. " * bool(known))
        if not (answer := _greeting(address, token)):
            raise UsageError("That token is unknown or revoked. Run this again with all of it, or ask your teacher.")
        class_tokens.store(address, token)
    os.environ[CLASS.address_variable] = address
    configure(model=(spec := f"{CLASS.name}:{answer['data'][0]['id']}"))
    left = f" You have {allowance(left)}." if isinstance(left := answer.get("allowance_left"), int | float) else ""
    overridden = " The setting override still takes its place." * bool(the_session().settings.get("override"))
    return f"You have joined the class. Agents now use {one_line(spec)}.{overridden}{left}"


def leave() -> str:
    """Deletes every stored token, since a new kernel doesn't know which class was joined."""
    if os.environ.pop(CLASS.address_variable, None):
        configure(model=None)
    class_tokens.file().unlink(missing_ok=True)
    return "No class's token is kept for this account now."


def _typed_token(address: str, why: str) -> str:
    try:
        typed = getpass.getpass(f"{why}Your token for {address.removesuffix('/v1')}: ").strip().strip("\"'")
    except (EOFError, NotImplementedError):  # a kernel raises the second where its front end takes no input
        raise UsageError(f"{why}Nobody is here to type a token. Run %agent_join once in Jupyter.") from None
    return protect(keys.checked(keys.Found(typed, "the box")).value)


def _greeting(address: str, token: str) -> Any:
    """The server's list of models. None if it refuses the token."""
    asking = transport.request_json(Endpoint(CLASS, "", address), address, token, "/models")
    try:
        answer = background.submit(asking).result()
    except ProviderError as fault:
        if fault.status == 401:
            return None
        trust = ", or set SSL_CERT_FILE to their certificate's file" * (fault.kind == "certificate")
        why = one_line(fault.detail, 120)
        raise UsageError(f"No class answers at {address} ({why}). Check that with your teacher{trust}.") from None
    match answer:
        case {"data": [{"id": str()}, *_]}:
            return answer
    raise UsageError(f"{address} lists no models. Check the address with your teacher.")
