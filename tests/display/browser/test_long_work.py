"""Asking, a plan, Apply and joining a class, as they look and work in the page."""

from tests.support.chats import python
from tests.support.classroom import ADA, Class
from tests.support.projects import calculator
from tests.support.server import call


def test_a_question_shows_what_was_sent_and_its_code_goes_to_a_cell(start):
    replies = [python("print(marks)"), python("print(sum(marks))"), "It is 7."]
    lab = start(replies, "marks = [3, 4]", "%ask What is the total of `marks`?")
    lab.output("It is 7.")
    sent = lab.output("marks: list of length 2")
    assert not sent.is_visible()
    lab.page.locator("details", has_text="marks: list of length 2").locator("summary").first.click()
    assert sent.is_visible()
    lab.run_new_cell("%ask --to-cell")
    lab.page.wait_for_function("panel.model.sharedModel.cells.some(cell => cell.source.includes('A model wrote'))")
    assert [source.partition("\n\n")[2] for source in lab.sources() if "A model wrote" in source] == [
        "print(sum(marks))"
    ]


def test_one_checklist_is_updated_and_apply_writes_the_diff(start, shared, monkeypatch):
    monkeypatch.chdir(shared[2])
    calculator()
    steps = [call("update_plan", steps=[{"text": "Mend the sum", "status": status}]) for status in ("doing", "done")]
    replies = [steps[0], call("edit_file", path="calc.py", old="a - b", new="a + b"), steps[1], "Mended."]
    coder = '%agent coder --plan --repo project --until "python test_calc.py"'
    lab = start(replies, coder, "%%initiate_chat idle coder --max-turns 1\nMend it.")
    lab.button("Apply").wait_for()
    assert lab.text_of_outputs().count("coder’s plan") == 1
    assert "a - b" in (shared[2] / "project/calc.py").read_text()
    lab.button("Apply").click()
    lab.output("Applied to project: calc.py")
    assert "a + b" in (shared[2] / "project/calc.py").read_text()


def test_a_token_is_typed_into_a_password_box_and_is_not_saved(start, shared, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", shared[1].url)
    with Class("--per-student=20") as served:
        lab = start(["Welcome."], f"%agent_join {served.url}", "%%initiate_chat idle bot --max-turns 1\nHello.")
        box = lab.page.locator(".jp-Stdin-input[type=password]")
        box.fill(served.tokens[ADA])
        box.press("Enter")
        lab.output("$19.99 of your allowance left")
        lab.save()
        assert served.tokens[ADA] not in lab.path.read_text()
