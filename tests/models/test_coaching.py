"""What the embedded model is sent beyond the chat. Its effect is measured by benchmarks/tasks."""

import json
from pathlib import Path

import pandas
import pytest

from agent_magics.models import client
from agent_magics.models.local.servers import Serving
from agent_magics.sandbox.inputs import Inputs
from tests.support.chats import python

SALES = "import pandas\nsales = pandas.DataFrame({'city': ['Łódź', 'Oslo'], 'n': [71, 72]})"


@pytest.fixture
def embedded(cell, server, monkeypatch):
    monkeypatch.setattr(client, "running_server", lambda *_: Serving(server.url, "key", False, ""))
    cell(f"%agent_config model=local\n{SALES}\n%agent coder --assistant\n%agent runner --no-model --share sales")
    return cell


def test_only_the_embedded_model_is_shown_values(embedded, server):
    embedded("%%initiate_chat runner coder --max-turns 1\nGo.")
    assert "'city' (" in server.seen() and "'Łódź', 'Oslo'" in server.seen() and server.seen().endswith("Go.")
    embedded("%agent_config model=m")
    embedded("%%initiate_chat runner coder --max-turns 1\nGo.")
    assert "city (" in server.seen() and "Łódź" not in server.seen() and "71" not in server.seen()


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("total = sales.n.sum()", "printed nothing"),
        ("print(sales.n.sum())", "TERMINATE"),
        ("import matplotlib.pyplot as plt\nplt.plot([1])\nplt.show()", "made figure-1.png"),
        ("import matplotlib.pyplot as plt\nplt.bar(['a', 'a'], [1, 2])", "result is wrong"),
        ("sales['m']", "what caused the error"),
    ],
)
def test_it_is_told_what_to_do_after_a_block(embedded, server, code, advice):
    server.say(python(code))
    result = embedded("%%initiate_chat runner coder --max-turns 2\nGo.")
    last = server.requests[-1]["messages"][-1]["content"]
    assert advice in last and "site-packages" not in last and advice not in result.messages[2].content
    assert "TERMINATE" not in server.seen(0)


@pytest.mark.parametrize(("code", "start"), [("print(42)", "Output:\n42\n\nIf"), ("1 / 0", "exitcode: 1 (execution")])
def test_it_is_sent_only_the_exit_code_of_a_failure(embedded, server, code, start):
    server.say(python(code))
    result = embedded("%%initiate_chat runner coder --max-turns 2\nGo.")
    assert server.requests[-1]["messages"][-1]["content"].startswith(start)
    assert result.messages[2].content.startswith("exitcode: ")


def test_it_is_told_when_its_tool_calls_are_used_up(embedded, server):
    forced = json.dumps({"plan": "Again.", "tool": "ping", "arguments": {}})
    server.otherwise = lambda body: forced if "response_format" in body else "Enough."
    embedded("def ping(): return 'pong'\n%agent pinger --tools ping\n%agent me --no-model")
    assert embedded("%%initiate_chat me pinger --max-turns 1\nGo.").summary == "Enough."
    assert "use a tool for it now" in server.seen(1) and server.seen().endswith("with what you have.")


def calling(tool, **arguments):
    return json.dumps({"plan": "Look.", "tool": tool, "arguments": arguments})


def forms(body):
    """The fields of each answer that the grammar allows, with its tool's name in place of "tool"."""
    records = (one["properties"] for one in body["response_format"]["json_schema"]["schema"]["anyOf"])
    return [[field.get("const", name) for name, field in record.items()] for record in records]


@pytest.mark.parametrize(
    ("asked", "item", "is_repeated"),
    [
        ("What does a {saw} cost?", "saw", True),
        ("What does an axe cost?", "axe", False),
        ("鋸はいくらですか？教えて。", "saw", True),
        ("**What does a saw cost??**", "saw", True),
        ("Write a long advertisement for saws.", "saw", False),
        ("Could you write a long advertisement for saws?", "saw", False),
        ("Write an advertisement for shop.example/find?item=saw", "saw", False),
        ("So many words. " * 30 + "What does a saw cost?", "saw", False),
    ],
)
def test_a_short_question_is_repeated_after_a_good_result(embedded, server, asked, item, is_repeated):
    server.say(calling("price", item=item), json.dumps({"missing": "nothing", "reply": "Nine."}))
    embedded("def price(item: str): return {'saw': 9}[item]\n%agent clerk --tools price\n%agent me --no-model")
    assert embedded(f"%%initiate_chat me clerk --max-turns 1\n{asked}").summary == "Nine."
    first, second = server.requests
    assert (f"My question: {asked}\n" in second["messages"][-1]["content"]) is is_repeated
    assert {form[0] for form in forms(first)} == {"plan"}
    assert {form[0] for form in forms(second)} == {"missing" if is_repeated else "plan"}


@pytest.mark.parametrize("compact", ["", "--compact 4000"])
def test_a_question_is_repeated_as_a_guard_left_it(embedded, server, compact):
    server.say(calling("price", item="saw"), json.dumps({"missing": "nothing", "reply": "Nine."}))
    embedded("def price(item: str): return 9\ndef hide(text): return text.replace('4711', 'X')")
    embedded(f"%agent clerk --tools price --guard-input hide {compact}\n%agent me --no-model")
    embedded("%%initiate_chat me clerk --max-turns 1\nWhat does a saw cost with card 4711?")
    assert "My question: What does a saw cost with card X?" in server.seen()
    assert "4711" not in str(server.requests)


def test_an_address_that_a_guard_removed_is_not_offered(embedded, server):
    server.say(json.dumps({"plan": "Done.", "reply": "No."}))
    embedded("def hide(text): return text.replace('https://wiki.example/4711', 'X')")
    embedded("%agent clerk --web --guard-input hide --compact 4000\n%agent me --no-model")
    embedded("%%initiate_chat me clerk --max-turns 1\nCompare https://wiki.example/4711 with https://wiki.example/b")
    assert "wiki.example/b" in str(server.requests[0]["response_format"]) and "4711" not in str(server.requests)


@pytest.mark.parametrize("compact", ["", "--compact 4000"])
def test_no_advice_follows_a_correction(embedded, server, compact):
    wrong, right = (json.dumps({"missing": "nothing", "reply": {"euros": it}}) for it in ("nine", 9))
    server.say(calling("price", item="saw"), wrong, right)
    embedded("import pydantic\nclass Cost(pydantic.BaseModel): euros: int\ndef price(item: str): return 9")
    embedded(f"%agent clerk --tools price --schema Cost {compact}\n%agent me --no-model")
    assert embedded("%%initiate_chat me clerk --max-turns 1\nWhat does a saw cost?").summary == '{"euros": 9}'
    after_result, correction = (body["messages"][-1]["content"] for body in server.requests[1:])
    assert "missing" in after_result and "missing" not in correction


@pytest.mark.parametrize(
    ("results", "arguments", "is_told"),
    [([4, 4, 4], {"sides": 6}, True), ([2, 4, 4, 4], {"sides": 6}, False), ([4, 4, 4], {}, False)],
)
@pytest.mark.parametrize("long_work", ["", "--web"])
def test_it_is_told_when_a_call_keeps_giving_the_same_and_may_go_on(
    embedded, server, results, arguments, is_told, long_work
):
    server.say(*[calling("roll", **arguments)] * len(results), json.dumps({"plan": "Done.", "reply": "Four."}))
    embedded(f"results = iter({results})\ndef roll(sides: int = 6): return next(results)")
    embedded(f"%agent player --tools roll {long_work}\n%agent me --no-model")
    assert embedded("%%initiate_chat me player --max-turns 1\nRoll.").summary == "Four."
    told = ["made this call 3 times" in body["messages"][-1]["content"] for body in server.requests]
    assert told == [False] * len(results) + [is_told]
    assert all(["plan", "roll", "arguments"] in forms(body) for body in server.requests)


def test_a_search_of_documents_that_repeats_itself_is_taken_away_in_long_work(embedded, server):
    Path("rules.md").write_text("Staff get 27 days of leave.")
    server.say(*[calling("search_docs", query="leave")] * 2, json.dumps({"plan": "Done.", "reply": "27 days."}))
    embedded("%agent clerk --docs rules.md --web\n%agent me --no-model")
    embedded("%%initiate_chat me clerk --max-turns 1\nHow much leave is there?")
    assert [["plan", "search_docs", "arguments"] in forms(body) for body in server.requests] == [True, True, False]


def test_it_may_edit_one_file_again_and_again(embedded, server):
    Path("project").mkdir()
    Path("project/a.txt").write_text("one two three")
    edits = [calling("edit_file", path="a.txt", old=word, new=word.upper()) for word in ("one", "two")]
    server.say(calling("read_file", path="a.txt"), *edits, json.dumps({"plan": "Done.", "reply": "Done."}))
    embedded("%agent coder --repo project\n%agent me --no-model")
    assert "+ONE TWO three" in embedded("%%initiate_chat me coder --max-turns 1\nUse capitals.").diff
    assert ["plan", "edit_file", "arguments"] in forms(server.requests[-1])


def test_it_replies_at_once_from_the_passages_that_it_found(embedded, server):
    Path("rules.md").write_text("Staff get 27 days of leave.")
    server.say(calling("search_docs", query="leave"), json.dumps({"reply": "27 days."}))
    embedded("%agent clerk --docs rules.md\n%agent me --no-model")
    assert embedded("%%initiate_chat me clerk --max-turns 1\nHow much leave is there?").summary == "27 days."
    assert forms(server.requests[-1]) == [["reply"]]
    assert "My question: How much leave is there?\nDo these passages answer it?" in server.seen()


@pytest.mark.parametrize(
    "asked", ["Sum up the rules on leave.", "How much leave is there? And for whom?", "leave 何日？誰？"]
)
def test_passages_are_weighed_only_against_one_short_question(embedded, server, asked):
    Path("rules.md").write_text("Staff get 27 days of leave.")
    server.say(calling("search_docs", query="leave"), json.dumps({"reply": "27 days."}))
    embedded("%agent clerk --docs rules.md\n%agent me --no-model")
    embedded(f"%%initiate_chat me clerk --max-turns 1\n{asked}")
    assert forms(server.requests[-1]) == [["reply"]] and "Now reply. Quote" in server.seen()


def test_a_reply_from_passages_keeps_to_its_schema(embedded, server):
    Path("rules.md").write_text("Staff get 27 days of leave.")
    server.say(calling("search_docs", query="leave"), json.dumps({"reply": {"days": 27}}))
    embedded("import pydantic\nclass Leave(pydantic.BaseModel): days: int")
    embedded("%agent clerk --docs rules.md --schema Leave\n%agent me --no-model")
    assert embedded("%%initiate_chat me clerk --max-turns 1\nHow much leave is there?").summary == '{"days": 27}'
    assert forms(server.requests[-1]) == [["reply"]]


def test_it_may_search_again_when_it_found_nothing(embedded, server):
    Path("rules.md").write_text("Staff get 27 days of leave.")
    server.say(calling("search_docs", query="zebra"), json.dumps({"missing": "nothing", "reply": "Unknown."}))
    embedded("%agent clerk --docs rules.md\n%agent me --no-model")
    embedded("%%initiate_chat me clerk --max-turns 1\nMay I bring a zebra?")
    assert ["missing", "search_docs", "arguments"] in forms(server.requests[-1])


def test_a_call_of_the_pretend_tool_for_known_facts_is_a_reply(embedded, server):
    server.say(json.dumps({"plan": "A fact.", "tool": "trivia", "reply": "Lima."}))
    embedded("def price(item: str): return 1\n%agent clerk --tools price\n%agent me --no-model")
    chat = embedded("%%initiate_chat me clerk --max-turns 1\nWhat is the capital of Peru?")
    assert chat.summary == "Lima."
    assert chat.tool_calls == []
    assert "- trivia:" in server.seen()
    assert "'const': 'trivia'" in str(server.requests[0]["response_format"])


@pytest.mark.parametrize("options", ["--tools wiki", "--tools ask", "--tools expert", "--handoff expert", "--memory m"])
def test_a_tool_for_any_subject_is_not_passed_over_for_a_known_fact(embedded, server, options):
    embedded("def wiki(title: str): return 1\ndef ask(query: str): return 1\n%agent expert\n%agent me --no-model")
    embedded(f"%agent clerk {options}\nme.initiate_chat(clerk, message='Go.', max_turns=1)")
    assert "You have these tools" in server.seen()
    assert "trivia" not in str(server.requests)


@pytest.mark.parametrize(("option", "budget"), [("", None), ("--reasoning off", None), ("--reasoning medium", 1024)])
def test_it_thinks_only_when_asked(embedded, server, option, budget):
    embedded(f"%agent thinker --max-tokens 10 {option}\nthinker.generate_reply([{{'content': 'Hi'}}])")
    [body] = server.requests
    assert body["chat_template_kwargs"] == {"enable_thinking": bool(budget)}
    assert (body.get("thinking_budget_tokens"), body["max_tokens"]) == (budget, 10 + (budget or 0))


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("city,n\n  \nOslo,1\n", "pd.read_csv('a.csv')"),
        ("\ufeffcity,n\r\nOslo,1\r\n\r\n", "pd.read_csv('a.csv')"),
        ('city;n\n"Oslo";1\n', "pd.read_csv('a.csv', sep=';')"),
    ],
)
def test_a_table_in_a_file_is_described_by_its_columns(tmp_path, text, reading):
    (tmp_path / "a.csv").write_bytes(text.encode())
    [preview] = Inputs(["a.csv"], {}).previews()
    assert reading in preview.code and preview.facts.endswith("- 'city' (str): 'Oslo'\n- 'n' (int): 1")


def test_a_title_line_is_not_taken_for_the_columns(tmp_path):
    (tmp_path / "a.csv").write_text("Report,\ncity,n\nOslo,1\n")
    [preview] = Inputs(["a.csv"], {}).previews()
    assert "skiprows=1" in preview.code and preview.facts.endswith("- 'city' (str): 'Oslo'\n- 'n' (int): 1")


@pytest.mark.parametrize(
    "value",
    [
        pandas.DataFrame(),
        pandas.DataFrame({"a": [None], "b": [[1]], 3: [pandas.NaT]}),
        pandas.DataFrame([[1, 2]], columns=["a", "a"]),
        pandas.DataFrame({str(column): ["long " * 500] for column in range(300)}),
        {"rows": list(range(10**4))},
        pandas.Series([1]),
    ],
)
def test_any_value_has_a_short_preview(value):
    [preview] = Inputs([], {"data": value}).previews()
    assert "`data`" in preview.facts and len(preview.facts) < 3000


def test_only_the_embedded_model_is_told_a_schema_in_words(embedded, server):
    server.otherwise = lambda body: '{"team": "billing"}'
    embedded("import pydantic, typing\nclass Ticket(pydantic.BaseModel): team: typing.Literal['shipping', 'billing']")
    chat = "%agent me --no-model\n%agent rater --schema Ticket"
    embedded(chat)
    embedded("%%initiate_chat me rater --max-turns 1\nGo.")
    assert '"team": "billing"\n    "team": "shipping"' in server.seen() and '"enum"' not in server.seen()
    embedded("%agent_config model=m")
    embedded("%%initiate_chat me rater --max-turns 1\nGo.")
    assert '"enum": ["shipping", "billing"]' in server.seen()
