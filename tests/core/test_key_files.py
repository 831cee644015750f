from pathlib import Path

import pytest

from agent_magics.core.key_files import is_key_file


@pytest.mark.parametrize(
    "name",
    [".env", ".env.local", "prod.env", "OAI_CONFIG_LIST", "OAI_CONFIG_LIST.json", "id_rsa", "openai_api_key.txt"],
)
def test_a_key_file_is_known_by_its_name(name):
    assert is_key_file(Path("project", name))


@pytest.mark.parametrize("name", ["mcp.json", "claude_desktop_config.json", "cline_mcp_settings.json"])
def test_a_config_of_mcp_servers_is_a_key_file_and_a_lesson_about_them_is_not(name):
    assert is_key_file(Path(name)) and not is_key_file(Path("11_mcp.json"))


@pytest.mark.parametrize("name", ["environment.md", "secrets of the sea.txt", "api_keys_explained.md", "id_rsa.pub"])
def test_a_document_with_a_similar_name_is_no_key_file(name):
    assert not is_key_file(Path(name))


def test_a_link_to_a_key_file_is_one():
    Path("notes.txt").symlink_to(".env")
    assert is_key_file(Path("notes.txt"))
