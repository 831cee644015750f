import pytest
from hypothesis import given
from hypothesis import strategies as st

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
        "```output\nx = 1\n```",
    ],
)
def test_what_is_not_code(text):
    assert find_blocks(text) == []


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
