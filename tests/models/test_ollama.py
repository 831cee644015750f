"""Ollama drops the oldest messages of a long prompt without a word. The real one is in test_real_servers.py."""

import pytest

from tests.support.server import Handler, Server


class Forgetful(Server):
    context, tells_context = 2048, True

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = WithStatus

    def reply_to(self, body, headers, path):
        system, *kept = body["messages"]
        while (read := sum(len(turn["content"].split()) * 4 // 3 for turn in [system, *kept])) > self.context:
            if len(kept) == 1:
                break
            del kept[0]
        has_task = "The task." in str(kept) and read <= self.context
        return super().reply_to(body, headers, path) | {
            "text": f"{has_task} {self.count}",
            "read": min(read, self.context),
        }

    def chunks(self, reply):
        for chunk in super().chunks(reply):
            chunk.get("usage", {}).update(prompt_tokens=reply["read"])
            yield chunk | {"system_fingerprint": "fp_ollama"}


class WithStatus(Handler):
    def do_GET(self):
        running = [{"name": "m:latest", "context_length": self.server.context}]
        self.send_json(200 if self.server.tells_context else 404, {"models": running}, {})


@pytest.fixture
def server():
    with Forgetful() as running:
        yield running


@pytest.mark.parametrize("words", [60, 250, 600])
@pytest.mark.parametrize("api_type", ["ollama", None])
def test_the_task_stays_and_a_note_names_the_fix(bot, plain, words, api_type, capsys):
    me = plain("me", default_auto_reply="word " * words)
    result = me.initiate_chat(bot("b", {"api_type": api_type}), message="The task.", max_turns=4000 // words)
    assert {message.content.split()[0] for message in result.messages if message.reply} == {"True"}
    assert "OLLAMA_CONTEXT_LENGTH" in capsys.readouterr().err


def test_where_it_does_not_tell_its_context_a_large_loss_is_still_seen(bot, server, capsys):
    server.tells_context = False
    turns = [{"role": ("user", "assistant")[n % 2], "content": "word " * 600 if n else "The task."} for n in range(21)]
    assert bot("b").generate_reply(turns).startswith("True") and "OLLAMA_CONTEXT_LENGTH" in capsys.readouterr().err


def test_one_message_that_is_too_long_gets_a_note(bot, capsys):
    bot("b").generate_reply([{"content": "word " * 5000}])
    assert "read only a part" in capsys.readouterr().err


def test_a_chat_that_fits_is_left_alone(bot, plain, server, capsys):
    server.context = 32_768
    plain("me", default_auto_reply="word " * 600).initiate_chat(bot("b"), message="The task.", max_turns=10)
    assert server.count == 10 and not capsys.readouterr().err
