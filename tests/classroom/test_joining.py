"""`%agent_join`, and chats through a class's server."""

import json
import os
import stat

import pytest

from agent_magics import ModelError, UsageError
from agent_magics.models import class_tokens
from tests.support.classroom import ADA, BO, asking
from tests.support.kernel import Kernel
from tests.support.server import error

CHAT = "%%initiate_chat me bot --max-turns 1\nHello."


def test_the_classs_model_becomes_the_default_and_the_footer_shows_what_is_left(serve, join, cell, server, capsys):
    join(serve("--per-student=20"))
    server.say("word " * 90)
    assert cell(CHAT).messages[-1].reply.usage.cost == pytest.approx(0.1)
    assert "$0.10 · $19.90 of your allowance left" in capsys.readouterr().out


def test_the_token_is_asked_for_once_and_kept_for_that_address_only(serve, join, cell, typed):
    first, second = join(serve()), serve()
    cell(f"%agent_join {first.url}/v1/")
    typed.append(f" {second.tokens[BO]}\n")
    cell(f"%agent_join 127.0.0.1:{second.port}")
    assert class_tokens.stored() == {f"{first.url}/v1": first.tokens[ADA], f"{second.url}/v1": second.tokens[BO]}
    assert stat.S_IMODE(class_tokens.file().stat().st_mode) == 0o600
    del os.environ["AGENT_MAGICS_CLASS"]  # as in a new kernel
    cell("%agent_join off")
    assert class_tokens.stored() == {}


def test_a_wrong_token_is_not_kept(serve, cell, typed):
    typed.append("class-mistyped")
    with pytest.raises(UsageError, match="unknown or revoked"):
        cell(f"%agent_join {serve().url}")
    assert class_tokens.stored() == {}


@pytest.mark.parametrize("line", ["http://school.example", "https://ada:token@school.example", "a b", ""])
def test_an_unsafe_or_missing_address_is_refused_before_any_question(cell, typed, line):
    with pytest.raises(UsageError, match="address"):
        cell(f"%agent_join {line}")


def test_a_spent_allowance_stops_the_chat_and_a_top_up_lets_it_go_on(serve, join, cell, server, capsys):
    served = join(serve("--per-student=0.2"))
    cell("%agent other")
    server.say("word " * 170, "Second.", "Third.")
    talk = "%%initiate_chat other bot --max-turns 2\nHello."
    assert cell(talk).stop_reason == "budget"
    assert "Ask your teacher for more" in capsys.readouterr().out
    served.manage("top-up", ADA, "5")
    assert (cell(talk).summary, server.count) == ("Third.", 3)


def test_after_a_revoking_the_student_is_told_and_can_join_with_a_new_token(serve, join, cell, typed):
    served = join(serve())
    served.manage("revoke", ADA)
    with pytest.raises(ModelError, match=r"revoked\. Ask your teacher for a new one.*%agent_join"):
        cell(CHAT)
    served.manage("new-token", ADA)
    join(served)
    assert cell(CHAT).summary == "reply 1"


def test_a_fault_of_the_teachers_key_is_not_blamed_on_the_student(serve, join, cell, server):
    join(serve())
    server.say(error(401))
    with pytest.raises(ModelError, match=r"refuses the class's key\. Tell your teacher"):
        cell(CHAT)
    assert server.count == 1


def test_schemas_and_pictures_get_through(serve, join, cell, server):
    join(serve("--per-student=100"))
    server.say({"text": '```json\n{"stars": 4}\n```', "pause": 0.01})
    cell("import pydantic, PIL.Image\nclass Rating(pydantic.BaseModel):\n    stars: int\n%agent bot --schema Rating")
    cell("picture = PIL.Image.new('RGB', (9, 9))")
    assert cell("%%initiate_chat me bot --max-turns 1\nRate {{picture}}").messages[-1].metadata["stars"] == 4
    assert server.count == 1
    assert "<picture>" in server.seen()
    assert "stars" in json.dumps(server.requests[-1]["response_format"])


def test_a_batch_stops_when_the_allowance_is_spent_and_resumes(serve, join, cell, server):
    served, server.otherwise = join(serve("--per-student=0.3")), "word " * 30
    cell("items = list(range(12))")
    batch = "%%initiate_chat me bot --max-turns 1 --each items -o rows\nItem {{item}}."
    cell(batch)
    assert 0 < server.count < 12
    served.manage("top-up", ADA, "5")
    cell(batch)
    assert ({row.stop_reason for row in cell.ns["rows"]}, server.count) == ({"max_turns"}, 12)


@pytest.mark.kernel
def test_two_real_kernels_join_and_a_captured_library_uses_the_class(serve, server, monkeypatch, tmp_path):
    served = serve("--per-student=20")
    monkeypatch.delenv("OPENAI_BASE_URL")
    sdk = f"import openai\nopenai.OpenAI().chat.completions.create(**{asking()})"
    for student, source in {ADA: CHAT, BO: f"%agent_capture\n{sdk}"}.items():
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / student))
        with Kernel() as kernel:
            kernel.run("%load_ext agent_magics\n%agent me --no-model\n%agent bot")
            joining = kernel.start(f"%agent_join {served.url}")
            kernel.type_at_prompt(served.tokens[student])
            runs = [kernel.finish(joining), kernel.run(source)]
            assert "of your allowance left" in runs[1].html
            assert served.tokens[student] not in json.dumps([run.outputs for run in runs])
    assert [served.account(student).calls for student in (ADA, BO)] == [1, 1]
