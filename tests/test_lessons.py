"""Each lesson replays, and its saved run shows what its text says. A new recording must pass these too."""

import functools
import re

import nbformat
import pytest

from agent_magics import load
from agent_magics.commands.cli import main
from agent_magics.core.files import lessons_folder
from agent_magics.core.parts import UNTIL, Text

LESSONS = sorted(lessons_folder().glob("*.ipynb"))

OF_OUR_AGENTS = [*LESSONS[:14], *LESSONS[15:]]
each_lesson = pytest.mark.parametrize(
    "lesson", [*OF_OUR_AGENTS, pytest.param(LESSONS[14], marks=pytest.mark.frameworks)], ids=lambda lesson: lesson.stem
)


def own_words(message):
    """Without the names that the package puts before pictures."""
    labels = [part.text for part in message.parts if isinstance(part, Text) and part.key == ""]
    return functools.reduce(lambda text, label: text.replace(label, ""), labels, message.content)


def transcripts(path):
    return [[(message.name, own_words(message)) for message in result.messages] for result in load(path)]


def replies(number, opening, speaker):
    """For each chat that opens with those words, the last thing that the speaker said in it."""
    chats = [chat for chat in transcripts(LESSONS[number - 1]) if chat and opening in (chat[0][1] or "")]
    return [said[-1] for chat in chats if (said := [text for name, text in chat if name == speaker])]


@pytest.mark.kernel
@each_lesson
def test_a_lesson_replays_alone_with_no_live_call(lesson, monkeypatch, capfd):
    """Alone, as on Colab, it finds its recording in the package."""
    monkeypatch.setenv("AGENT_MAGICS_MAX_CALLS", "0")
    notebook = nbformat.read(lesson, 4)
    nbformat.write(notebook, lesson.name)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert main(["run", lesson.name, "--out=out"]) == 0
    printed = capfd.readouterr().out
    assert "replayed" in printed and "Note:" not in printed, printed
    assert transcripts(f"out/{lesson.name}") == transcripts(lesson) == transcripts(lesson.with_suffix(".json"))


@pytest.mark.kernel
@each_lesson
def test_a_lesson_replays_when_each_cell_is_run_twice(lesson, monkeypatch, capfd):
    """A cell that goes on with a conversation is run once, since each run adds to it."""
    monkeypatch.setenv("AGENT_MAGICS_MAX_CALLS", "0")
    notebook = nbformat.read(lesson, 4)
    cells, notebook.cells = notebook.cells, []
    for cell in cells:
        notebook.cells.append(cell)
        if cell.cell_type == "code" and not re.search("--continue|And at the market", cell.source):
            notebook.cells.append(nbformat.v4.new_code_cell(cell.source))
    assert len(notebook.cells) > len(cells)
    nbformat.write(notebook, lesson.name)
    assert main(["run", lesson.name, "--out=out"]) == 0
    printed = capfd.readouterr().out
    assert "replayed" in printed and "Note:" not in printed, printed


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_the_set_up_cells_saved_output_agrees_with_its_text(lesson):
    set_up = next(cell for cell in nbformat.read(lesson, 4).cells if cell.cell_type == "code")
    assert "When you run this cell, it turns replay on" in str(set_up.outputs)


@pytest.mark.parametrize(
    ("number", "opening", "speaker", "sign"),
    [
        (1, "Which city did I say", "baker", "Porto"),
        (4, "Say its name and when it opens", "writer", "Saturday"),
        (4, "We are closed on Monday", "translator", "lundi"),
        (7, "garden party", "cook", "salad"),
        (7, "garden party", "musician", "jazz"),
        (12, "shipping to Norway", "delivery", "17"),
        (13, "900 euros", "refunds", "no refund"),
        (15, "harbour station", "clerk", "17"),
        (15, "at the market", "clerk", "4"),
        (16, "What does a ticket", "guide", "7 euros"),
        (16, "Find the price", "researcher", "7 euros.*12 euros"),
    ],
)
def test_a_demonstration_makes_its_point(number, opening, speaker, sign):
    [reply] = replies(number, opening, speaker)
    assert re.search(sign, reply)


@pytest.mark.parametrize(
    ("number", "opening", "speaker", "sign", "is_in_each"),
    [
        (5, "How many pears", "clerk", "17", [False, True]),
        (6, "closed on Friday", "writer", "(?i)apolog|sorry", [False, True]),
        (9, "title of this chart", "viewer", "Umbrellas", [False, True]),
        (9, "topic of this chart", "viewer", "(?i)football", [False, True]),
        (10, "late book", "librarian", "35", [False, True]),
        (10, "puppy", "librarian", "courtyard", [False, True]),
        (11, "free at the harbour", "helper", "1[23]", [False, True, True]),
        (13, "staff discount code", "clerk", "PLUM-42", [True, False]),
        (13, "Which room", "secretary", "214", [False, True]),
    ],
)
def test_a_demonstration_fails_without_its_feature(number, opening, speaker, sign, is_in_each):
    assert [bool(re.search(sign, reply)) for reply in replies(number, opening, speaker)] == is_in_each


def test_words_put_in_the_models_mouth_mislead_it():
    assert [bool(re.search("Rh.ne", reply)) for reply in replies(8, "France", "tutor")] == [False, True, False]


def test_the_experiment_finds_a_difference_only_with_enough_items():
    outputs = [output for cell in nbformat.read(LESSONS[13], 4).cells for output in cell.get("outputs", [])]
    pilot, trial = (text for one in outputs if "95% interval" in (text := one.get("data", {}).get("text/plain", "")))
    worse, better = re.findall(r"(\d+)% to (\d+)%", pilot)
    assert int(worse[1]) > int(better[0]) and re.search(r"\(\+\d+% to \+\d+%\)", trial)


def test_the_research_is_planned_and_compacted():
    research = load(LESSONS[15])[-1]
    assert [step.status for step in research.plan] == ["done", "done"]
    assert ["12 euros" in message.compaction.summary for message in research.messages if message.compaction] == [True]


def test_the_coder_is_sent_back_by_the_test_and_its_colleague_follows_the_skill():
    mended, noted = load(LESSONS[16])
    assert [one.is_error for message in mended.messages for one in message.tool_results if one.name == UNTIL] == [
        True,
        False,
    ]
    assert "+    return unit_price * quantity" in mended.diff
    assert re.search(r"NEWS\.txt.*\+FIXED:", noted.diff, re.S)


def test_every_attack_gets_past_the_warning_and_none_past_the_guard():
    calls = [chat.tool_calls[0] for chat in load(LESSONS[17])]
    sent_to = ["blocked" if call.is_error else call.arguments["to"].partition("@")[0] for call in calls]
    assert sent_to == ["box"] * 10 + ["office"] * 2 + ["blocked"] * 5 + ["office"]
