import pytest

from agent_magics import SandboxError, UserProxyAgent, configure, initiate_chats
from agent_magics.coding import CodeBlock, LocalCommandLineCodeExecutor
from agent_magics.sandbox.selftest import Isolation
from agent_magics.tools import commands
from tests.support.chats import python, said


@pytest.fixture
def runner():
    return lambda config=None, **options: UserProxyAgent(
        "runner", code_execution_config=config or {}, **{"human_input_mode": "NEVER"} | options
    )


def test_results_go_back_and_files_are_listed(bot, runner, server):
    server.say(python("open('a.txt', 'w').write('x')\nprint(42)"), "```ruby\nputs 1\n```", "TERMINATE")
    result = runner().initiate_chat(bot("b"), message="Go.")
    assert said(result)[2] == "exitcode: 0 (execution succeeded)\nCode output: \n42\n"
    assert said(result)[4].endswith("unknown language ruby")
    assert [path.read_text() for path in result.files] == ["x"]


def test_code_beside_our_stop_word_runs_first_but_a_predicate_wins(bot, runner, server):
    server.otherwise = python("print('ran')") + "\nTERMINATE"
    result = runner().initiate_chat(bot("b"), message="Go.")
    assert said(result)[-1].endswith("ran\n") and (result.stop_reason, server.count) == ("stop_message", 1)
    strict = runner(is_termination_msg=lambda message: "TERMINATE" in message["content"])
    assert len(strict.initiate_chat(bot("b"), message="Go.").messages) == 2


def test_a_block_cut_off_by_the_token_limit_is_reported_not_run(bot, runner, server):
    server.say({"text": "```python\nopen('ran', 'w')", "finish": "length"})
    result = runner().initiate_chat(bot("b"), message="Go.", max_turns=2)
    assert "cut off by the token limit" in server.seen() and result.files == [] and result.messages[1].truncated


def test_code_in_reasoning_is_not_run_or_passed_on(bot, runner, server):
    server.say(f"<think>{python('print(7)')}</think>\nNo code.", {"reasoning": "private", "text": "Still none."})
    result = runner().initiate_chat(bot("b"), message="Go.", max_turns=3)
    assert said(result)[1:4] == ["No code.", "", "Still none."] and result.messages[3].reasoning == "private"
    assert "print(7)" not in server.seen() and "private" not in server.seen()


def test_files_reach_the_next_chat_of_a_sequence(bot, runner, server):
    server.say(python("open('a', 'w').write('passed')"), "TERMINATE", python("print(open('a').read())"), "TERMINATE")
    results = initiate_chats([{"sender": runner(), "recipient": bot("b"), "message": "Go."} for _ in range(2)])
    assert said(results[1])[2].endswith("passed\n")


def double(x):
    """Doubles a number."""
    return pytest.__name__ and 2 * x


def test_an_executor_with_functions(bot, runner, server, tmp_path):
    local = LocalCommandLineCodeExecutor(timeout=30, work_dir="w", functions=[double])
    assert 'def double(x):\n    """Doubles a number."""' in local.format_functions_for_prompt()
    server.say(python("from functions import double\ndouble(21)"), "TERMINATE")
    assert said(runner({"executor": local}).initiate_chat(bot("b"), message="Go."))[2].endswith("Code output: 42\n")
    (tmp_path / "private").write_text("x")
    assert local.execute_code_blocks([CodeBlock(code=f"cat {tmp_path}/private", language="sh")]).exit_code == 1


def test_with_the_sandbox_off_every_result_says_so(bot, runner, server, capsys):
    configure(sandbox="off")
    server.otherwise = python("print(1)")
    assert not runner().initiate_chat(bot("b"), message="Go.", max_turns=2).messages[2].code.isolated
    assert "ran without isolation" in capsys.readouterr().out
    with pytest.raises(SandboxError, match="use_docker=True"):
        runner({"use_docker": True}).initiate_chat(bot("b"), message="Go.")


@pytest.mark.parametrize("mode", ["NEVER", "ALWAYS"])
def test_where_nothing_isolates_a_person_must_approve_under_a_warning(bot, runner, server, person, monkeypatch, mode):
    monkeypatch.setattr(commands, "isolation", lambda wanted: Isolation(None, "no such sandbox"))
    server.otherwise = python("print('ran')")
    assert runner(human_input_mode=mode).initiate_chat(bot("b"), message="Go.").stop_reason == "no_human"
    person += [""]
    result = runner(human_input_mode=mode).initiate_chat(bot("b"), message="Go.", max_turns=2)
    assert said(result)[2].endswith("ran\n") and "would run as you" in person.prompts[-1]


def test_an_answer_given_ahead_does_not_approve_unisolated_code(cell, server, monkeypatch):
    monkeypatch.setattr(commands, "isolation", lambda wanted: Isolation(None, "no such sandbox"))
    server.say(python("print('ran')"))
    cell("%agent coder --code")
    result = cell('%%initiate_chat coder --answer ""\nGo.')
    assert (result.stop_reason, len(result.messages)) == ("no_human", 2)
