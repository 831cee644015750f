import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_magics.display.markdown.rendering import render
from agent_magics.sandbox.blocks import CodeBlock, find_blocks


@pytest.mark.parametrize(
    "text",
    [
        "```python\nprint(1)\n```",
        "Run:\r\n```python\r\nprint(1)\r\n```\r\n",
        "~~~python\nprint(1)\n~~~",
        "````python\nprint(1)\n````",
        "1. First:\n    ```python\n    print(1)\n    ```",
        "```python\nprint(1)```",
        "Here it is: ```python\nprint(1)\n``` and that is all",
        "``` Python title=x\nprint(1)\n```",
        "```{python}\nprint(1)\n```",
        "```\nprint(1)\n```",
        "Call `print` or `~x` like so: ```python\nprint(1)\n```",
        "代码如下：```\nprint(1)\n```。",
        "```python\nprint(1)\n```.",
        "```python\nprint(1)\n```<|im_end|>",
        "```python\nprint(1)\n```Done, I hope.",
        "```python\nprint(1)```.",
        "```python\nprint(1)``` TERMINATE",
        "```python print(1)```",
        "Run ```python print(1) ``` now.",
        "```python print(1)\n```",
        "```python Example:\nprint(1)\n```",
        '```\nunterminated """\n```\n```python\nprint(1)\n```\nA docstring starts with """.\n```text\nx\n```',
        "The data: ```json\n{}\n```\n```python\nprint(1)\n```",
        "Use a ```python block (or ```sh for commands):\n```python\nprint(1)\n```",
        "```json\n{}\n```\n```python\nprint(1)\n```\n```text\nprint(2)\n```",
        "````md\n```python\nprint(2)\n```\n````\n```python\nprint(1)\n```",
    ],
)
def test_fence_forms(text):
    [block] = find_blocks(text)
    assert block == CodeBlock("print(1)", "python") and block.closed


@pytest.mark.parametrize(
    "text",
    [
        "Use `print(1)` or ```print(1)``` inline.",
        "```\nThe answer is 42.\n```",
        "```\n42\n```",
        "```\nTotal: 5\n```",
        "```\nRevenue (USD)\n```",
        "```python\n\n```",
        "Start it with ```python main.py```.",
        "Don't run ```sh rm -rf data``` because it deletes things.",
        "Write ```sh or ```python before code.",
        "```output\nx = 1\n```",
    ],
)
def test_what_is_not_code(text):
    assert find_blocks(text) == []


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", 'text = """\n```python\nx = 1\n```\n"""\nprint(text)'),
        ("python", "text = f'''a \"\"\" ```\n```'''  # it's fine\nprint(text)"),
        ("python", "print(\"```\")\nprint('a ```')"),
        ("python", '# a """ in a comment, and ``` too, is no string\nx = 1'),
        ("python", "# remove the fences (```)\n# which look like ```.\nx = 1"),
        ("sh", "echo $((1 << 3))"),
        ("", 'text = """\n```\n"""'),
        ("sh", "cat > README.md <<'END'\n```sh\nmake\n```\nEND\nls"),
    ],
)
def test_a_fence_inside_a_string_is_part_of_the_program_and_of_its_card(language, code):
    text = f"Here:\n```{language}\n{code}\n```\nThen:\n```python\nprint(2)\n```"
    assert [block.code for block in find_blocks(text)] == [code, "print(2)"]
    shown = [html.unescape(re.sub("<.*?>", "", part)) for part in re.findall("(?s)<pre.*?</pre>", render(text))]
    assert shown == [code, "print(2)"]


def test_a_shell_block_on_one_line():
    assert find_blocks("List them: ```sh ls -l```.") == [CodeBlock("ls -l", "sh")]


def test_a_string_that_never_ends_is_left_for_python_to_report():
    [block] = find_blocks('```python\nx = """\n```\nThat is all.')
    assert block.closed and block.code == 'x = """'


def test_an_unclosed_block_is_marked():
    assert not find_blocks("```python\nprint(")[0].closed


LINES = st.lists(st.text("abc (1)=#'", min_size=1).map(lambda line: "x" + line), min_size=1, max_size=4)
BLOCKS = st.tuples(LINES, st.sampled_from(["python", "sh"]), st.sampled_from(["```", "~~~", "````"]), st.integers(0, 6))


@given(st.lists(BLOCKS, max_size=4), st.text("ab .\n*#"), st.sampled_from(["\n", "\r\n"]))
def test_every_written_block_is_found_exactly(blocks, prose, newline):
    lines = []
    for code, language, fence, indent in blocks:
        lines += [prose, *(" " * indent + line for line in [fence + language, *code, fence])]
    assert find_blocks(newline.join(lines)) == [CodeBlock("\n".join(code), language) for code, language, *_ in blocks]


@given(st.lists(st.sampled_from(["```", "~~~", "\n", "python", " ", "x=1", "`", "\r\n", "\0", "("])).map("".join))
def test_any_text_gives_only_code_that_is_in_it(text):
    for block in find_blocks(text):
        assert all(line.strip() in text for line in block.code.split("\n"))
