import json
import tempfile
from pathlib import Path

import pytest

from agent_magics import UsageError, replay


def block(code, language="python"):
    return [{"role": "user", "content": f"```{language}\n{code}\n```"}]


@pytest.fixture
def calculator(autogen):
    coding = autogen("coding")

    class Sums:
        def extract_code_blocks(self, message):
            return [coding.CodeBlock(code=line[1:], language="sum") for line in message.splitlines() if line[:1] == "="]

    class Calculator(coding.CodeExecutor):
        code_extractor = Sums()
        runs = 0

        def execute_code_blocks(self, code_blocks):
            self.runs += 1
            return coding.CodeResult(exit_code=0, output=str([sum(map(int, one.code.split())) for one in code_blocks]))

    return Calculator()


def test_an_own_executor_finds_and_runs_its_own_code(agent, calculator):
    runner = agent("runner", model=False, code_execution_config={"executor": calculator}, default_auto_reply="none")
    reply = runner.generate_reply([{"role": "user", "content": "Try:\n=1 2\n=3 4"}])
    assert reply == "exitcode: 0 (execution succeeded)\nCode output: [3, 7]"
    assert runner.generate_reply(block("print(1)")) == "none" and runner.code_executor is calculator


def test_a_subclass_sees_each_block_first(autogen, agent):
    coding = autogen("coding")

    class Shouting(coding.LocalCommandLineCodeExecutor):
        def execute_code_blocks(self, code_blocks):
            result = super().execute_code_blocks(code_blocks)
            return coding.CodeResult(exit_code=result.exit_code, output=result.output.upper())

    runner = agent("runner", model=False, code_execution_config={"executor": Shouting(work_dir="work")})
    assert runner.generate_reply(block("print('hello')")).endswith("HELLO\n")


def test_functions_bring_their_imports(autogen):
    coding, needs = autogen("coding"), autogen("coding.func_with_reqs")
    imports = ["math", needs.Alias("json", "j"), needs.ImportFromModule("string", [needs.Alias("digits", "d")])]
    source = 'def show(n: int) -> str:\n    """Shows it."""\n    return j.dumps([math.isqrt(n), d[n]])'
    function = needs.FunctionWithRequirements.from_str(source, global_imports=imports)
    executor = coding.LocalCommandLineCodeExecutor(work_dir="work", functions=[function])
    result = executor.execute_code_blocks(
        [coding.CodeBlock(code="from functions import show\nprint(show(9))", language="python")]
    )
    assert (
        json.loads(result.output) == [3, "9"] and "def show(n: int) -> str:" in executor.format_functions_for_prompt()
    )


def test_code_utils(autogen, agent):
    utils = autogen("code_utils")
    assert utils.extract_code("A:\n```python\nx = 1\n```\nB:\n```\nls\n```") == [("python", "x = 1"), ("", "ls")]
    assert utils.extract_code("none") == [("unknown", "none")]
    assert utils.extract_code("Run `ls`.", detect_single_line_code=True) == [("", "ls")]
    assert [utils.infer_lang(code) for code in ("pip install x", "x = 1", "not code at all")] == [
        "sh",
        "python",
        "unknown",
    ]
    assert utils.content_str([{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {}}]) == "a<image>"
    assert utils.execute_code("print(6 * 7)", work_dir="work", use_docker=False) == (0, "42\n", None)
    runner = agent("runner", model=False, code_execution_config={"work_dir": "work", "use_docker": False})
    assert runner.execute_code_blocks([("python", "print(1)"), ("sh", "echo 2")]) == (0, "\n1\n\n2\n")


class TestOnlyHere:
    def test_these_ways_are_sandboxed_too(self, autogen, agent):
        secret = Path("secret.txt").absolute()
        secret.write_text("private")
        code = f"print(open({str(secret)!r}).read())"
        runner = agent("runner", model=False, code_execution_config={})
        for exit_code, output, *_ in (
            autogen("code_utils").execute_code(code),
            runner.execute_code_blocks([("", code)]),
        ):
            assert exit_code and "private" not in output

    def test_an_own_executor_is_labelled_and_replayed(self, agent, calculator):
        def chat():
            runner = agent("runner", model=False, code_execution_config={"executor": calculator})
            return agent("me", model=False).initiate_chat(runner, message="=1 1", max_turns=1)

        replay((first := chat()).save("chat.json"))
        assert chat().summary == first.summary and calculator.runs == 1 and not first.messages[1].code.isolated

    def test_a_decorated_function_needs_its_packages(self, autogen):
        coding = autogen("coding")

        def double(n):
            return 2 * n

        present, absent = (coding.with_requirements([name])(double) for name in ("Pandas>=1", "no-such-package"))
        executor = coding.LocalCommandLineCodeExecutor(functions=[present])
        result = executor.execute_code_blocks([coding.CodeBlock("import functions\nfunctions.double(4)", "python")])
        assert result.output.strip() == str(present(4))
        with pytest.raises(UsageError, match=r"no-such-package.*%pip install"):
            coding.LocalCommandLineCodeExecutor(functions=[absent])

    def test_the_systems_temporary_folder_stays_closed(self, agent, capsys):
        runner = agent("runner", model=False, code_execution_config={"work_dir": tempfile.gettempdir()})
        assert runner.generate_reply(block("import os\nprint(os.listdir())")).endswith("[]\n")
        assert "a new folder inside it" in capsys.readouterr().out

    def test_a_subclass_may_have_its_own_extractor(self, autogen, agent, calculator):
        class Own(autogen("coding").LocalCommandLineCodeExecutor):
            code_extractor = property(lambda self: calculator.code_extractor)

        runner = agent("runner", model=False, code_execution_config={"executor": Own()}, default_auto_reply="none")
        assert runner.generate_reply(block("print(1)")) == "none"

    def test_content_may_hold_plain_texts(self, autogen):
        assert autogen("code_utils").content_str(["a", {"type": "text", "text": "b"}]) == "ab"
