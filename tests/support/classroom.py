"""A real `agent-magics serve` on loopback."""

import contextlib
import csv
import io
import json
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from agent_magics.classroom.ledger import Ledger
from agent_magics.commands.cli import main
from tests.support.programs import free_port

KEY = "sk-teacher-Qm7x2Lp9Vz4Rt8Kd"
ADA, BO = "ada@school.example", "bo@school.example"


class Class:
    """By default a token of prompt or of reply costs a thousandth of a dollar."""

    def __init__(self, *options, model="m", students=(ADA, BO), price="1,1"):
        self.folder, self.port = Path(tempfile.mkdtemp(dir="."), "class").absolute(), free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}", self.folder.with_name("log")
        (roster := self.folder.with_name("roster.csv")).write_text("\n".join(["Email", *students]))
        self.arguments = ["serve", f"--roster={roster}", f"--model={model}", f"--dir={self.folder}"]
        self.arguments += [f"--port={self.port}", *([f"--price={price}"] if price else []), *options]

    def start(self):
        with self.log.open("ab") as log:
            command = [sys.executable, "-m", "agent_magics", *self.arguments]
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        self.said = ""
        while "%agent_join" not in self.said:
            line = self.process.stdout.readline()
            assert line, self.log.read_text()
            self.said += line
        return self

    def kill(self):
        self.process.kill()
        self.said += self.process.communicate()[0]

    __enter__ = start

    def __exit__(self, *error):
        if self.process.returncode is None:
            self.kill()

    @property
    def tokens(self):
        with (self.folder / "tokens.csv").open(encoding="utf-8-sig", newline="") as file:
            return {row["student"]: row["token"] for row in csv.DictReader(file)}

    def manage(self, *words):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            assert main(["class", *words, f"--dir={self.folder}"]) == 0
        return printed.getvalue()

    def account(self, student=ADA):
        with contextlib.closing(Ledger(self.folder)) as ledger:
            return ledger.account(student)

    def request(self, body, token=None, path="/chat/completions"):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"authorization": f"Bearer {self.tokens[ADA] if token is None else token}"}
        return urllib.request.Request(f"{self.url}/v1{path}", data, headers)

    def post(self, *request, **options):
        """The status and the text of the answer."""
        try:
            with urllib.request.urlopen(self.request(*request, **options)) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.status, refusal.read().decode()


def asking(text="Hello.", **more):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **more}
