import pytest

from agent_magics import UsageError, config_list_from_json
from agent_magics.models import keys
from tests.support.chats import endpoint_of

CLEAN = '[\n  {\n    "model": "a",\n    "base_url": "http://127.0.0.1/v1#x"\n  }\n]\n'
ENTRIES = [{"model": "a", "base_url": "http://127.0.0.1/v1#x"}]


def load(tmp_path, data, **options):
    (tmp_path / "OAI_CONFIG_LIST").write_bytes(data.encode() if isinstance(data, str) else data)
    return config_list_from_json("OAI_CONFIG_LIST", **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "// mine\n# also mine\n" + CLEAN.replace('"a",', '"a", /* cheap */ // really'),
        CLEAN.replace('"a",', '"a",  # the "cheap" one'),
        CLEAN.replace('x"', 'x",').replace("}", "},"),
        CLEAN.strip("[]\n"),
        CLEAN.replace('"', "'"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.encode("utf-16"),
    ],
)
def test_a_list_as_people_save_it(tmp_path, text):
    assert load(tmp_path, text) == ENTRIES


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.replace('"a",', '"a"'), "line 4.*commas"),
        (CLEAN.replace('"a"', "“a”"), "line 3.*curly quotes"),
        (CLEAN.replace('"a",', '"a",\n"model": "b",'), "line 4.*model twice"),
        (CLEAN.encode("utf-16-le"), "line 1.*Save the file as UTF-8"),
        (CLEAN.replace('"a"', '"é"').encode("cp1252"), "line 3.*UTF-8"),
        (f"```json\n{CLEAN}\n```", "line 1.*Remove the lines that start with ```"),
        ("", "empty"),
        ('["a"]', "list of entries"),
        ("[" * 5000, "nested too deeply"),
        (" " * 100_001, "over the limit"),
    ],
    ids=lambda value: value[:12],
)
def test_an_unreadable_list_names_the_file_the_line_and_the_fix(tmp_path, data, cause):
    with pytest.raises(UsageError, match=f"OAI_CONFIG_LIST.*{cause}"):
        load(tmp_path, data)


def test_filters_variables_and_locations(tmp_path, monkeypatch):
    listed = '[{"model": "a", "tags": ["x"]}, {"model": "b", "tags": ["x", "y"]}]'
    assert [entry["model"] for entry in load(tmp_path, listed, filter_dict={"tags": ["y"], "model": {"a", "b"}})] == [
        "b"
    ]
    monkeypatch.setenv("OTHER", "OAI_CONFIG_LIST")
    assert config_list_from_json("OTHER") == config_list_from_json("OAI_CONFIG_LIST", file_location=tmp_path)
    monkeypatch.setenv("OAI_CONFIG_LIST", CLEAN)
    assert config_list_from_json("OAI_CONFIG_LIST") == ENTRIES


def test_only_the_default_lists_own_settings_are_reported_as_being_in_it(tmp_path, capsys):
    (tmp_path / "OAI_CONFIG_LIST").write_text('[{"model": "a", "colour": "red"}]')
    endpoint_of({"flavour": "mint"})
    assert capsys.readouterr().out == "colour in OAI_CONFIG_LIST isn't supported, and is ignored.\n"


def test_a_name_that_windows_extended(tmp_path):
    (tmp_path / "OAI_CONFIG_LIST.txt").write_text(CLEAN)
    with pytest.raises(FileNotFoundError, match=r"Rename OAI_CONFIG_LIST\.txt"):
        config_list_from_json("OAI_CONFIG_LIST")


@pytest.mark.parametrize(
    "text",
    [
        "GROQ_API_KEY=abc",
        "\ufeffGROQ_API_KEY=abc\r\nOTHER=1\r\n",
        '# keys\n\nexport GROQ_API_KEY = "abc"  # mine\n',
        "GROQ_API_KEY='abc' ",
        "GROQ_API_KEY=abc\xa0\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_dotenv_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / ".env").write_bytes((text.lstrip("\ufeff") if encoding == "utf-16" else text).encode(encoding))
    assert keys.find("GROQ_API_KEY").value == "abc"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'A=1\n\nGROQ_API_KEY="abc\n', "line 3.*close any quote"),
        (b"GROQ_API_KEY: abc", "line 1.*NAME=value"),
        ("GROQ_API_KEY=“abc”".encode(), "line 1.*curly"),
        ("GROQ_API_KEY=abc".encode("utf-16-le"), "line 1.*UTF-8"),
    ],
)
def test_an_unreadable_dotenv_names_the_line_and_the_fix(tmp_path, data, cause):
    (tmp_path / ".env").write_bytes(data)
    with pytest.raises(UsageError, match=rf"\.env, {cause}"):
        keys.find("GROQ_API_KEY")
