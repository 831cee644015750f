"""Reading the user's text files."""

from pathlib import Path

import pytest

from agent_magics import UsageError
from agent_magics.core.files import as_text, read_bytes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_text_with_a_byte_order_mark(encoding):
    assert as_text("\ufeffNAME=Zoë".encode(encoding), ".env") == "NAME=Zoë"


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16-le", "utf-32"])
def test_another_encoding_is_refused(encoding):
    with pytest.raises(UsageError, match="Save the file as UTF-8"):
        as_text("NAME=Zoë".encode(encoding), ".env")


def test_a_file_over_its_limit_is_refused():
    Path("a").write_bytes(b"1234")
    with pytest.raises(UsageError, match="over the limit of 3 bytes"):
        read_bytes(Path("a"), 3)
