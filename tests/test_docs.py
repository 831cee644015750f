"""The manual is true: its examples run, its references are current, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from opentelemetry import trace

import agent_magics
from agent_magics.commands.magics.options import MAGICS, SECTION
from agent_magics.core.fences import find_fences
from agent_magics.core.json_text import as_json
from agent_magics.core.settings import SETTINGS
from agent_magics.models.providers import PROVIDERS
from tests.support.server import call, text_of
from tools import api_page, magics_page

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]}
EMBEDDED_MODEL = re.compile(r"(?:(?<=model[= ])|(?<=override=)|(?<=embedder=))local(:\w+)?")
SAMPLES = {"integer": 4, "number": 2.5, "boolean": True}


def read(name):
    return PAGES[name].read_text(encoding="utf-8")


def examples(name):
    return [code for tag, code, *_ in find_fences(read(name)) if tag in ("python", "ipython")]


def sample_of(schema):
    return {name: SAMPLES.get(field.get("type"), "late") for name, field in schema.get("properties", {}).items()}


def willing_reply(body):
    """Uses whatever an example offers, so that its tools and its code really run."""
    prompt = "\n".join(text_of(message["content"]) for message in body["messages"])
    is_first = all(message["role"] in ("system", "user") for message in body["messages"])
    if is_first and body.get("tools") and "has been passed to you" not in prompt:
        tool = body["tools"][0]["function"]
        return call(tool["name"], **sample_of(tool["parameters"]))
    if "response_format" in body:
        return as_json(sample_of(body["response_format"]["json_schema"]["schema"]))
    if is_first and "```python block" in prompt:
        return "```python\ntotal = 42\nprint(total)\n```"
    return f"A reply to {len(prompt)} characters."


def embeddings(body):
    vectors = [{"index": place, "embedding": [1.0, len(text)]} for place, text in enumerate(body["input"])]
    return {"status": 200, "body": {"data": vectors, "usage": {"prompt_tokens": 1}}}


@pytest.mark.parametrize("name", [name for name in PAGES if examples(name)])
def test_examples_run(cell, server, person, name, capsys, monkeypatch):
    server.otherwise, server.embed = willing_reply, embeddings
    monkeypatch.setattr(trace, "set_tracer_provider", lambda own: monkeypatch.setattr(trace, "_TRACER_PROVIDER", own))
    for code in examples(name):
        person[:] = ["", "exit"]
        earlier, result = cell.ns.get("last_chat"), cell(EMBEDDED_MODEL.sub("m", code))
        for chat in [] if result is earlier else result if isinstance(result, list) else [result]:
            assert chat.stop_reason not in ("no_human", "blocked", "stalled"), code
            assert chat.stop_reason != "error" or "except" in code, code
    shown = "".join(capsys.readouterr())
    assert re.findall(r".*(?:not supported|Replay ends|brought nothing back|\) failed|failed \().*", shown) == []


def anchors(path):
    text = path.read_text(encoding="utf-8")
    for fence in reversed(list(find_fences(text))):
        text = text[: fence.start] + text[fence.end :]
    plain = [magics_page.anchor(heading) for heading in re.findall(r"^#+ (.*)", text, re.M)]
    return {*plain, *(f"{one}-{number}" for one in plain for number in range(1, plain.count(one)))}


@pytest.mark.parametrize("name", PAGES)
def test_links(name):
    broken = []
    for file, anchor in set(re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(name))):
        target = PAGES[name].parent / file if file else PAGES[name]
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_the_reference_is_current():
    assert read("magics.md") == magics_page.page(), "run tools/magics_page.py"


def test_the_api_reference_is_current():
    assert read("api.md") == api_page.page(), "run tools/api_page.py"


def test_every_option_and_setting_is_explained():
    flags = {option.flag for magic in (*MAGICS.values(), SECTION) for option in magic.options}
    assert sorted(flag for flag in flags if not magics_page.guide_to(flag)) == []
    assert SETTINGS.keys() == magics_page.SETTING_GUIDES.keys()


def test_every_public_name_and_provider_is_there():
    assert [name for name in agent_magics.__all__ if f"### `{name}`" not in read("api.md")] == []
    providers = read("providers.md") + read("models.md")
    assert [key for row in PROVIDERS.values() for key in (row.name, *row.keys) if key not in providers] == []
