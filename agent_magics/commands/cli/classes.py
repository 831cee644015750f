"""`agent-magics serve` and `agent-magics class`."""

from __future__ import annotations

import argparse
import contextlib
import math
import signal
import socket
import ssl
from concurrent.futures import Future
from typing import Any, TypeVar

from agent_magics.classroom import roster
from agent_magics.classroom.ledger import Account, Ledger
from agent_magics.classroom.tokens import give_tokens
from agent_magics.core import extras, settings
from agent_magics.core.errors import UsageError
from agent_magics.core.events import Action, Activity
from agent_magics.display.html import printable
from agent_magics.models import background, endpoints, keys, prices
from agent_magics.models.addresses import is_loopback
from agent_magics.models.local.catalogue import EMBEDDER
from agent_magics.models.local.servers import running_server

T = TypeVar("T")
_SECONDS_TO_FINISH = 10


class _Teacher:
    """The `Caller` while the server starts."""

    def wait(self, future: Future[T]) -> T:
        return future.result()

    def notice(self, text: str) -> None:
        print(text, flush=True)

    def confirm(self, prompt: str, action: Action, *, by_default: bool = True) -> None:
        """The command itself has asked for any download, and a key in doubt isn't sent."""


def _ready_models(arguments: argparse.Namespace) -> list[endpoints.Endpoint]:
    """A price is for the models whose own is unknown. If all are free, it is for them."""
    price = settings.parsed("price", arguments.price, "--price") if arguments.price else None
    models = [endpoints.endpoint_for(endpoints.entry_for(spec)) for spec in arguments.model]
    rations_free_ones = price and any(price) and all(model.provider.free for model in models)
    for model in models:
        model.price, model.price_if_unknown = price if rations_free_ones else None, price
        model.max_retries = 0  # each student's own client retries
        model.parameters = {"max_tokens": arguments.max_tokens}
        _get_ready(model)
    return models


def _get_ready(model: endpoints.Endpoint) -> None:
    if model.provider.name == "colab":
        raise UsageError("Colab's model answers only inside Colab. Name another --model.")
    if model.provider.name == "local":
        print(f"Starting {model.label}.", flush=True)
        serving = running_server(model.model, Activity("", ""), _Teacher(), embeds=model.model == EMBEDDER)
        model.fit_embedded(print, has_tools=serving.has_tools)
    else:
        model.key_to_send(_Teacher())
    if prices.cost(model, model.model, {"prompt_tokens": 1}) is None:
        raise UsageError(
            f"The price of {model.label} is unknown, so no allowance could hold. Give it with --price IN,OUT, in "
            "dollars for 1,000 tokens of prompt and of reply, or with --price 0 if it is free."
        )


def _listening(arguments: argparse.Namespace) -> tuple[socket.socket, str]:
    """The socket, and its address."""
    host, certificate, key = arguments.host, arguments.tls_cert, arguments.tls_key
    in_address = f"[{host}]" if ":" in host else host
    if bool(certificate) != bool(key):
        raise UsageError("--tls-cert and --tls-key go together. Give both.")
    if not (is_loopback(f"http://{in_address}") or certificate or arguments.behind_proxy):
        raise UsageError(
            f"On --host {host}, tokens and prompts would cross the network as plain text. Give --tls-cert and "
            "--tls-key, or --behind-proxy if an https proxy stands before this server."
        )
    try:
        if certificate:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key)
    except OSError as error:
        raise UsageError(f"Can't use {certificate} with {key}: {error.strerror}. Give two PEM files.") from None
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, arguments.port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Can't listen on {in_address}:{arguments.port}: {error}. Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = socket.getfqdn() if host in ("0.0.0.0", "::") else in_address
    return listener, f"http{'s' * bool(certificate)}://{shown}:{listener.getsockname()[1]}"


def _enrol(ledger: Ledger, students: list[str]) -> None:
    known = {account.name.casefold(): account for account in ledger.accounts()}
    if new := [student for student in students if student.casefold() not in known]:
        shown = "; ".join(new if len(new) < 7 else [*new[:3], "...", *new[-3:]])
        print(printable(f"New students: {len(new)} ({shown})."))
        print(f"Hand each their own token from {give_tokens(ledger, new)}.")
    listed = {student.casefold() for student in students}
    if gone := [one.name for name, one in known.items() if students and name not in listed and not one.is_revoked]:
        print(printable(f"Not on this roster, but valid until you revoke them: {', '.join(gone)}"))


def serve(arguments: argparse.Namespace) -> bool:
    extras.require("serve", "agent-magics serve", "starlette", "uvicorn", "openpyxl")
    import uvicorn

    from agent_magics.classroom.allowances import Allowances
    from agent_magics.classroom.app import Classroom

    keys.protect_known_keys()
    students = roster.students_in(arguments.roster) if arguments.roster else []
    listener, address = _listening(arguments)
    models = _ready_models(arguments)
    ledger = Ledger(arguments.dir, may_be_new=bool(students))
    with listener, contextlib.closing(ledger), ledger.as_only_server() as unsettled:
        ledger.set_terms(arguments.per_student, arguments.total)
        _enrol(ledger, students)
        if unsettled:
            print(f"The last server was cut short. Its open calls count in full, as ${unsettled:.4f}.")
        tls: dict[str, Any] = {"ssl_certfile": arguments.tls_cert, "ssl_keyfile": arguments.tls_key}
        app = Classroom(Allowances(ledger, arguments.contact), models).app
        options: dict[str, Any] = {"log_level": "critical", "lifespan": "off", "ws": "none", "timeout_keep_alive": 30}
        server = uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=_SECONDS_TO_FINISH, **options, **tls))
        serving = background.submit(server.serve([listener]))  # on the loop that the models' clients use
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        print(_summary(ledger))
        print(f"Serving {', '.join(model.label for model in models)}. Ctrl+C stops it.")
        where = "YOUR-PROXY'S-ADDRESS" if arguments.behind_proxy else address
        print(f"Students join with: %agent_join {where}", flush=True)
        while not serving.done():
            with contextlib.suppress(TimeoutError):
                serving.result(0.5)  # on Windows, an endless wait hears no signal
    return True


def _line(account: Account, width: int) -> str:
    figures = "".join(f"{amount:>11.4f}" for amount in (account.allowance, account.spent, account.free))
    return printable(f"{account.name:{width}}{figures}{account.calls:>7}{'  revoked' * account.is_revoked}")


def _summary(ledger: Ledger) -> str:
    whole, valid = ledger.whole_class(), [account for account in ledger.accounts() if not account.is_revoked]
    of_total = f" of its ${whole.allowance:g}" * (whole.allowance < math.inf)
    free = min(whole.free, sum(account.free for account in valid))
    return f"Students: {len(valid)}. The class has spent ${whole.spent:.4f}{of_total}, and can spend ${free:.4f} more."


def class_(arguments: argparse.Namespace) -> bool:
    action, name, dollars = arguments.action, arguments.name, arguments.dollars
    if (action == "status") == bool(name) or (action == "top-up") != (dollars is not None):
        raise UsageError("Write status, top-up NAME USD, revoke NAME or new-token NAME. Quote a name that has spaces.")
    with contextlib.closing(Ledger(arguments.dir)) as ledger:
        student = name and ledger.named(name)
        if action == "top-up":
            ledger.top_up(student, dollars)
            if ledger.whole_class().free < ledger.account(student).free:
                print("The whole class has less than that left. To give it more, serve again with a higher --total.")
        elif action == "revoke":
            ledger.revoke(student)
        elif action == "new-token":
            print(f"The new token is in {give_tokens(ledger, [student])}. The old one no longer works.")
        accounts = [ledger.account(student)] if student else ledger.accounts()
        width = max(len("Student"), *(len(account.name) for account in accounts))
        print(f"{'Student':{width}}  Allowance      Spent       Left  Calls")
        print("\n".join([*(_line(account, width) for account in accounts), _summary(ledger)]))
    return True
