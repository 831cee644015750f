"""Runs code blocks in a work dir."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_magics.core import limits
from agent_magics.core.errors import one_line
from agent_magics.core.fences import PYTHON, SHELL
from agent_magics.core.messages import CodeRun, Shown
from agent_magics.core.redaction import (
    clean,
    clean_program,
    holds_key,
    redact_unfinished,
    without_assigned_keys,
    without_unfinished_key,
)
from agent_magics.sandbox import explain, links
from agent_magics.sandbox.blocks import CodeBlock, CompletedBlock, as_plain_python, assigned, overwritten
from agent_magics.sandbox.environment import KIT, InCopy, Scratch, installed
from agent_magics.sandbox.policy import MIB, OUTPUT_CHARS, Limits, Policy
from agent_magics.sandbox.processes import Outcome, Session
from agent_magics.sandbox.sharing import Progress, SharedValue
from agent_magics.sandbox.warm_worker import warm_worker_of
from agent_magics.sandbox.workdir import WorkDir
from agent_magics.sandbox.worker.folders import UNKNOWN, disk_usage, remove_tree
from agent_magics.sandbox.worker.showing import MEDIA_TYPES
from agent_magics.sandbox.worker.values import MOST_BYTES

_DATA_LIBRARIES = re.compile(r"\b(?:numpy|pandas|matplotlib|sklearn|scipy|seaborn)\b")
_UNFINISHED_ESCAPE = re.compile(r"\x1b\[?[\d;]{0,40}\Z")
_ROOM_FOR_HEADING = 200
_VALUES_FILE, _SHOWN_FILE = "values.json", "shown.jsonl"
"""Where a block leaves its `--get` values and what it displayed. Generated code can write anything there."""
MOST_SHOWN = 50
TOO_MUCH = (
    f"Some of what the code displayed is shown only as text: the limit is {MOST_SHOWN} things and "
    f"{limits.EMBEDDED_BYTES_PER_RESULT // 10**6} MB. Ask for less, or for a picture."
)


@dataclass(frozen=True)
class Rules:
    layer: str
    network: bool = False
    timeout: float = 60
    stateful: bool = False
    get: tuple[str, ...] = ()
    is_for_notebook: bool = False
    """Whether the code is for `%%ask`, whose model has seen none of the data's values."""
    limits: Limits = field(default_factory=Limits)
    landlock_abi: int = 99


class Executor:
    _kept: tuple[Rules, Session] | None = None
    """The process that holds the variables, under `stateful`."""

    def __init__(self, work_dir: WorkDir, in_copy: InCopy = lambda path: None) -> None:
        self.work_dir = work_dir
        self._owner = os.getpid()
        self._scratch = Scratch(in_copy)
        self._writable = [str(work_dir.path), str(self._scratch.own.path)]
        self._disk_at_start = disk_usage(self._writable)
        self._shared: dict[str, tuple[str, str]] = {}
        """The file and the version of each shared variable."""
        self._blocks_run = 0
        self._one_at_a_time = threading.Lock()

    @property
    def is_usable(self) -> bool:
        """Whether it can still run code. False in a forked child, or once its temporary files have been removed."""
        return self._owner == os.getpid() and self._scratch.given.is_dir()

    @contextlib.contextmanager
    def _sharing(self, shared: Mapping[str, SharedValue], progress: Progress) -> Iterator[None]:
        """Makes the shared variables' pickles available, only while code runs."""
        self._shared = {}
        try:
            for place, (name, value) in enumerate(shared.items()):
                value.link_as(path := self._scratch.given / f"shared-{place}", progress)
                self._shared[name] = str(path), value.version
            progress("", 0)
            yield
        finally:
            for link in self._scratch.given.glob("shared-*"):
                with contextlib.suppress(OSError):
                    link.unlink()

    def hand_over(self, folder: str, files: Mapping[str, bytes]) -> Path:
        """Puts files where code can read and run them, but not change them. Gives the folder's path."""
        given = WorkDir(self._scratch.given / folder)
        for name, data in files.items():
            given.write(name, data)
            (given.path / name).chmod(0o755)
        return given.path

    def remove_files(self) -> None:
        """Deletes the work dir and the private folders now, and not when the kernel ends."""
        for folder in (self.work_dir.path, self._scratch.path):
            remove_tree(str(folder))

    def get_ready(self, rules: Rules) -> None:
        """Starts a warm worker without the data libraries. A block that uses those takes far longer than its setup."""
        warm_worker_of(os.getpid()).make(self._policy(rules), preloaded=False)

    def run(
        self,
        blocks: Sequence[CodeBlock],
        rules: Rules,
        cancelled: threading.Event,
        shared: Mapping[str, SharedValue] | None = None,
        progress: Progress = lambda name, written: None,
        on_output: Callable[[str], None] = lambda output: None,
        *,
        lists_files: bool = True,
    ) -> CodeRun:
        """Runs blocks until one fails. `on_output` is given what they have printed so far, with keys masked."""
        with self._one_at_a_time, self._sharing(shared or {}, progress):
            self.work_dir.check()
            before = self.work_dir.snapshot() if lists_files else {}
            outputs: list[str] = []
            hints: list[str] = []
            values: dict[str, Any] = {}
            exit_code = 0

            def report(output: str) -> None:
                plain = self._as_reported(_UNFINISHED_ESCAPE.sub("", output))  # a colour may stand inside a key
                on_output("".join(outputs) + redact_unfinished(without_unfinished_key(plain)))

            for block in blocks:
                with links.kept_inside(self.work_dir.path, outlives_kernel=not self.work_dir.is_temporary) as removed:
                    outcome = self._run_block(block, rules, cancelled, report)
                exit_code = outcome.exit_code or int(bool(outcome.limit))
                outputs.append(self._report(outcome, rules, hints))
                if removed:
                    names = clean(one_line(", ".join(removed), 200))
                    outputs[-1] += f"[sandbox] These links led out of the current folder, and were removed: {names}\n"
                for name in overwritten(block.code, self._shared.keys() - set(rules.get)):
                    outputs[-1] += (
                        f"[sandbox] You replaced the real `{name}`. Don't assign it: it is defined already.\n"
                    )
                    hints.append(f"This code assigns to the shared {name}, so its result may not be from your data.")
                left = self._collect_values() if rules.get else {}  # read even after a failure, which empties the file
                if exit_code:
                    break
                values |= left
            room = OUTPUT_CHARS - _ROOM_FOR_HEADING
            if sum(len(output) + 1 for output in outputs) > room:
                parts = ["\n".join(outputs[:-1]), outputs[-1]] if outputs[1:] else outputs  # the last may hold an error
                outputs = [explain.head_and_tail(part, room // len(parts)) for part in parts]
            files = self.work_dir.changes(before) if lists_files else ()
            shown, is_all = self._collect_shown()
            hints += [] if is_all else [TOO_MUCH]
            return CodeRun(
                exit_code,
                tuple(outputs),
                files,
                tuple(hints),
                isolated=rules.layer != "off",
                values=json.dumps(values),
                shown=shown,
                seed=max((block.seed for block in blocks if isinstance(block, CompletedBlock)), default=""),
            )

    def _as_reported(self, output: str) -> str:
        places = {str(self.work_dir.path): ".", str(self._scratch.given): ".", str(self._scratch.own.path): "~"}
        return clean(without_assigned_keys(explain.last_states(explain.shorten_paths(output, places))))

    def _report(self, outcome: Outcome, rules: Rules, hints: list[str]) -> str:
        text = self._as_reported(outcome.output)
        for_model, for_person = explain.limit_reached(outcome, rules.limits, rules.timeout)
        if not for_model and rules.layer != "off":
            for_model, for_person = explain.access_blocked(text, rules.network)
            if rules.is_for_notebook and "--files" in for_person:
                for_person = "The sandbox hides your files. Load the data in a cell, and name it in backticks."
        if for_model and rules.stateful and outcome.limit:
            for_model += " Variables from earlier blocks are gone."
        if for_person and for_person not in hints:
            hints.append(for_person)
        return f"{text.rstrip()}\n[sandbox] {for_model}\n".lstrip("\n") if for_model else text

    def _run_block(
        self, block: CodeBlock, rules: Rules, cancelled: threading.Event, on_output: Callable[[str], None]
    ) -> Outcome:
        language = block.language.lower()
        if language not in PYTHON | SHELL:
            return Outcome(1, f"unknown language {block.language}")
        is_python = language in PYTHON
        source = clean_program(as_plain_python(block.code) if is_python else block.code)
        if block.filename:
            script = self.work_dir.path / block.filename
            try:
                self.work_dir.write(block.filename, source.encode())
            except OSError:
                return Outcome(1, f"Can't save {block.filename!r}. Name a plain file in the current folder.")
        else:
            # A stateful traceback may quote an earlier block, so those each keep a file of their own.
            self._blocks_run += rules.stateful
            script = self._scratch.given / f"block{self._blocks_run or ''}.{'py' if is_python else 'sh'}"
            script.write_bytes(source.encode())
        keeps = rules.stateful and is_python
        order = {
            "script": str(script),
            "is_python": is_python,
            "stateful": keeps,
            "python": self._scratch.python,
            "search_path": [str(self._scratch.site), *self._scratch.search_path],
            "shared": self._shared,
            "get": rules.get,
            "checks_spellings": rules.is_for_notebook,
            "results": block.results if isinstance(block, CompletedBlock) else (),
            "assigned": assigned(source, rules.get) if is_python else [],
            "values": str(self._scratch.own.path / _VALUES_FILE),
            "shown": str(self._scratch.own.path / _SHOWN_FILE),
        }
        wants_libraries = is_python and (keeps or bool(self._shared) or bool(_DATA_LIBRARIES.search(source)))
        session = self._session(rules, keeps, wants_libraries)
        outcome = session.run(order, rules.timeout, cancelled, on_output)
        if session.alive and disk_usage(self._writable) > session.disk_ceiling:  # too fast for the supervisor to see
            session.close()
            return outcome._replace(limit="disk")
        return outcome

    def _session(self, rules: Rules, keeps: bool, wants_libraries: bool) -> Session:
        if keeps and self._kept and self._kept[1].alive:
            if self._kept[0] == rules:
                return self._kept[1]
            self._kept[1].close()
        # What pip installed must win over the server's preloaded copies.
        preloaded = wants_libraries and not self._scratch.has_installed_packages()
        policy = self._policy(rules)
        session = Session(warm_worker_of(os.getpid()).take(policy, preloaded), rules.limits.output, policy.disk_ceiling)
        if keeps:
            self._kept = rules, session
        return session

    def _policy(self, rules: Rules) -> Policy:
        # A block in a full work dir must still be able to run and tidy up.
        ceiling = max(self._disk_at_start + rules.limits.disk, disk_usage(self._writable) % UNKNOWN + MIB)
        return Policy(
            layer=rules.layer,
            work_dir=str(self.work_dir.path),
            writable=self._writable,
            readable=[*installed().readable, str(KIT), str(self._scratch.given)],
            new_root=str(self._scratch.new_root),
            network=rules.network,
            environment=self._scratch.environment(self.work_dir.path, rules.network, rules.layer),
            memory=rules.limits.memory,
            processes=rules.limits.processes,
            file_size=rules.limits.disk,
            disk_ceiling=ceiling,
            landlock_abi=rules.landlock_abi,
            kernel_pid=os.getpid(),
        )

    def _collect_values(self) -> dict[str, Any]:
        data = self._scratch.own.read(_VALUES_FILE, MOST_BYTES)
        try:
            self._scratch.own.write(_VALUES_FILE, b"")
            values = json.loads(clean((data or b"{}").decode()))
        except (OSError, ValueError, RecursionError):
            return {}
        return values if isinstance(values, dict) else {}

    def _collect_shown(self) -> tuple[tuple[Shown, ...], bool]:
        """What the code displayed, and whether all of it fit the limits. Empties the file for the next run."""
        most = limits.EMBEDDED_BYTES_PER_RESULT * 4 // 3
        try:
            with self._scratch.own.open(_SHOWN_FILE) as file:
                *lines, rest = file.read(most).split(b"\n", MOST_SHOWN)
            self._scratch.own.write(_SHOWN_FILE, b"")
        except OSError:
            return (), True
        shown = []
        for line in lines:
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                text, media_type, encoded = json.loads(line)
                if isinstance(text, str) and media_type in MEDIA_TYPES:
                    data = base64.b64decode(encoded)
                    if not holds_key(data):
                        shown.append(Shown(self._as_reported(text), media_type, data))
        return tuple(shown), not rest

    def forget_variables(self) -> None:
        if self._kept and self._kept[1].alive and self._owner == os.getpid():
            self._kept[1].close()

    __del__ = forget_variables
