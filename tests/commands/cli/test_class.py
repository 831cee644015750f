"""A lesson is recorded, handed out, answered, collected and graded."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from agent_magics import UsageError, load
from agent_magics.commands.cli import main
from agent_magics.core.files import lessons_folder
from tests.support.browser import write_notebook
from tests.support.chats import python
from tests.support.server import call

pytestmark = pytest.mark.kernel
LESSON = [
    "%load_ext agent_magics\n%agent_replay quiz.json\n%agent pupil --user",
    "%%agent tutor\nYou ask riddles.",
    "%%initiate_chat tutor pupil --max-turns 1\nWhat has keys but no locks?",
    "tutor.generate_reply([{'role': 'user', 'content': 'One more riddle?'}])",
]


def table(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def run(*arguments):
    return main([*map(str, arguments)])


def test_every_answer_is_under_the_right_notebook(server):
    write_notebook("quiz.ipynb", *LESSON)
    assert run("record", "quiz.ipynb", "--answer", "A piano.", "--out", "handout") == 0
    for name, answer in {"a": "A piano.", "b": "A map.", "c": "=A1", "d": None}.items():
        Path("desk").mkdir(exist_ok=True)
        shutil.copy("quiz.json", "desk")
        shutil.copy("handout/quiz.ipynb", f"desk/{name}.ipynb")
        Path("in").mkdir(exist_ok=True)
        if answer:
            assert run("run", f"desk/{name}.ipynb", "--answer", answer, "--out", "done") == 0
        shutil.copy(f"{'done/' * bool(answer)}desk/{name}.ipynb", "in")
    write_notebook("in/e.ipynb", "1 / 0", "print('after')")
    assert run("collect", "in", "--out", "report") == 0
    rows = table("report/chats.csv")
    assert [(row["notebook"][3], row["answers"]) for row in rows[::2]] == list(
        zip("abcde", ["A piano.", "A map.", "'=A1", "", ""], strict=True)
    )
    assert [row["origin"] for row in rows[1::2]] == ["replayed"] * 3 + ["handout"] and "no chats" in rows[-1]["error"]
    assert (rows[1]["opening"], rows[1]["system_messages"]) == ("One more riddle?", "tutor: You ask riddles.")
    typed = [(row["notebook"], row["content"]) for row in table("report/messages.csv") if row["source"] == "human"]
    assert typed[1] == ("in/b.ipynb", "A map.") and len(typed) == 4

    assert run("run", "in/b.ipynb", "in/e.ipynb", "--replay", "quiz.json", "--allow-errors", "--out", "report") == 1
    again = table("report/chats.csv")
    assert (again[0]["answers"], again[0]["origin"]) == ("", "replayed") and table("report/chats-1.csv") == rows
    assert "cell 1: ZeroDivisionError" in again[-1]["error"] and nbformat.read("report/in/e.ipynb", 4).cells[1].outputs


def test_lessons_that_were_never_run_and_copies_count_as_handouts(cell):
    Path("in").mkdir()
    shutil.copy(lessons_folder() / "02_person_in_the_loop.ipynb", "in")
    cell("%agent bot")
    chat = cell("%%initiate_chat bot --answer Mine. --max-turns 2\nGo.")
    for name in ("one", "two"):
        chat.save(f"{name}.json")
    assert run("collect", "one.json", "two.json", "--out", "report") == 0
    twin = table("report/chats.csv")[0]
    assert (twin["origin"], twin["answers"], twin["error"]) == ("handout", "Mine.", "The same run is in two.json.")
    for arguments in (["in"], ["one.json", "--handout", "two.json"]):
        assert run("collect", *arguments, "--out", "report") == 0
        assert {(row["origin"], row["answers"], row["human_input"]) for row in table("report/chats.csv")} == {
            ("handout", "", "")
        }


def test_the_teachers_own_saved_run_is_a_handout_too(server, capsys):
    Path("draft").mkdir()
    write_notebook("draft/quiz.ipynb", *LESSON[:3])
    assert run("run", "draft/quiz.ipynb", "--replay", "off", "--answer", "While writing.", "--out", "saved") == 0
    shutil.copy("saved/draft/quiz.ipynb", "quiz.ipynb")
    assert run("record", "quiz.ipynb", "--answer", "A piano.", "--answer", "Spare.") == 0
    printed = capsys.readouterr().out
    assert "holds the outputs of another run" in printed and "No question was left for --answer 'Spare.'" in printed
    assert run("collect", "saved", "--out", "report") == 0
    assert [(row["origin"], row["answers"]) for row in table("report/chats.csv")] == [("handout", "")]


def test_record_says_what_is_missing_and_writes_nothing(server, capsys):
    agents = "%load_ext agent_magics\ndef send(): pass\n%agent bot --tools send --confirm send --code"
    write_notebook("lesson.ipynb", agents, "%%initiate_chat bot --max-turns 2\nGo.")
    server.say(*[call("send"), python("print(1)")] * 2)
    assert run("record", "lesson.ipynb", "--answer", "") == 1 and not Path("lesson.json").exists()
    assert "Chat 1 (you → bot) ended as no_human: it needed one more answer after “```python" in capsys.readouterr().err
    assert run("record", "lesson.ipynb", "--approve") == 0 and load("lesson.json")[0].stop_reason == "max_turns"
    Path("lesson.json").write_text('{"my": "data"}')
    assert run("record", "lesson.ipynb") == 2 and Path("lesson.json").read_text() == '{"my": "data"}'


@pytest.mark.slow
def test_the_recipe_for_nbgrader(server, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def nbgrader(*arguments):
        done = subprocess.run([sys.executable, "-m", "nbgrader", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    cells = [
        "%load_ext agent_magics\n%agent me --no-model",
        "%%agent translator\n### BEGIN SOLUTION\nTranslate into French.\n### END SOLUTION",
        "%%initiate_chat me translator --max-turns 1\nGood morning.",
        'assert "bonjour" in last_chat.summary.lower()',
    ]
    Path("source/week1").mkdir(parents=True)
    notebook = nbformat.read(path := write_notebook("source/week1/task.ipynb", *cells), 4)
    marks = {"schema_version": 3, "grade": False, "solution": False, "locked": False, "task": False}
    notebook.cells[1].metadata["nbgrader"] = marks | {"grade_id": "prompt", "solution": True}
    notebook.cells[3].metadata["nbgrader"] = marks | {"grade_id": "french", "grade": True, "locked": True, "points": 2}
    nbformat.write(notebook, path)
    server.otherwise = lambda body: "Bonjour." if body["messages"][0]["content"].endswith("French.") else "Hello."
    Path("nbgrader_config.py").write_text('c.CourseDirectory.course_id = "agents"')
    nbgrader("generate_assignment", "week1")
    for name, prompt in {"a": "Answer in French.", "b": "Answer in German.", "c": None}.items():
        notebook = nbformat.read("release/week1/task.ipynb", 4)
        assert "French" not in notebook.cells[1].source
        notebook.cells[1].source = f"%%agent translator\n{prompt}" if prompt else notebook.cells[1].source
        Path(f"submitted/{name}/week1").mkdir(parents=True)
        nbformat.write(notebook, f"submitted/{name}/week1/task.ipynb")
    nbgrader("autograde", "week1")
    nbgrader("export")
    assert [(row["student_id"], row["score"]) for row in table("grades.csv")] == [
        ("a", "2.0"),
        ("b", "0.0"),
        ("c", "0.0"),
    ]
    assert "NotImplementedError" in str(nbformat.read("autograded/c/week1/task.ipynb", 4).cells[1].outputs)


def test_a_lesson_of_an_old_edition_without_its_recording_says_how_to_get_todays(cell):
    with pytest.raises(UsageError, match=r"another edition.*agent-magics lessons"):
        cell("%agent_replay 01_first_agents.json")


def test_a_lessons_own_runs_are_handouts_whatever_the_student_replays(server):
    write_notebook("quiz.ipynb", *LESSON[:3])
    assert run("record", "quiz.ipynb", "--answer", "A piano.", "--out", "handout") == 0
    Path("in").mkdir()
    for name in "ab":
        for lesson in (Path("handout/quiz.ipynb"), lessons_folder() / "02_person_in_the_loop.ipynb"):
            text = re.sub(
                r"%agent_replay [\w.]+( --edition \d)?", "%agent_replay off", lesson.read_text("utf-8"), count=1
            )
            Path("in", f"{name}-{lesson.name}").write_text(text, "utf-8")
    assert run("collect", "in", "--out", "report") == 0
    assert {(row["origin"], row["answers"], row["error"]) for row in table("report/chats.csv")} == {("handout", "", "")}


def test_a_notebook_that_is_saved_while_a_reply_box_is_open_has_that_chat(kernel, server):
    def collected(*outputs):
        cells = [nbformat.v4.new_code_cell(id=f"c{place}") for place in range(len(outputs))]
        for cell, shown in zip(cells, outputs, strict=True):
            cell.outputs = [nbformat.v4.new_output("display_data", data) for data in shown]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), "work.ipynb")
        assert run("collect", "work.ipynb", "--out", "report") == 0
        columns = ("chat", "cell", "cell_id", "stop_reason", "answers")
        return [tuple(row[name] for name in columns) for row in table("report/chats.csv")]

    later = kernel.run("%agent bot\n%agent me --no-model", "%%initiate_chat me bot --max-turns 1\nLater.")
    running = kernel.start("%%initiate_chat bot\nHello.")
    kernel.send("My answer.")
    kernel.until(lambda: server.count == 3 and kernel.widget(description="Send"))
    second = ("2", "3", "c2", "max_turns", "")
    assert collected([], running.outputs, later.outputs) == [("1", "2", "c1", "interrupted", "My answer."), second]
    kernel.click("End chat")
    assert len(kernel.finish(running).recordings) == 1
    assert collected([], running.outputs, later.outputs) == [("1", "2", "c1", "human_exit", "My answer.\nexit"), second]


def test_scores_have_columns(cell, server):
    cell("%agent bot\n%agent me --no-model\nrows = [1, 2]")
    cell("def marks(chat, item): return {'is_odd': item == 1, 'cost': item * 1.5, '=sum': 1}")
    cell("%%initiate_chat me bot --max-turns 1 --each rows --check marks\n{{item}}").save("work.json")
    assert run("collect", "work.json", "--out", "report") == 0
    scores = [[row[name] for name in ("label", "is_odd", "score_cost", "'=sum")] for row in table("report/chats.csv")]
    assert scores == [["Row 0", "True", "1.5", "1"], ["Row 1", "False", "3.0", "1"]]


def test_the_folder_of_a_recorded_lesson_replays_by_itself(server, monkeypatch):
    files = {"data/sales 1.csv": "a\n1", "data/.env": "K=1", "notes.txt": "Hi", "tools.py": "", "answers.txt": "42"}
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    set_up = "%load_ext agent_magics\nimport tools\nnotes = open('notes.txt').read()  # not 'answers.txt'"
    agents = "%agent coder\n%agent runner --no-model --files data"
    write_notebook("lesson.ipynb", set_up, agents, "%%initiate_chat runner coder --max-turns 2\n{{notes}}")
    server.say(python("print(open('data/sales 1.csv').read())"))
    assert run("record", "lesson.ipynb", "--out", "handout") == 0
    monkeypatch.chdir(shutil.move("handout", Path("elsewhere").absolute()))
    found = sorted(path.as_posix() for path in Path().rglob("*.*"))
    assert found == ["data/sales 1.csv", "lesson.ipynb", "lesson.json", "notes.txt", "tools.py"]
    assert run("run", "lesson.ipynb") == 0 and server.count == 2
