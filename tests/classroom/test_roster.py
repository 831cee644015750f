"""Rosters as spreadsheets save them, and the file of tokens."""

import contextlib
import stat
from pathlib import Path

import openpyxl
import pytest

from agent_magics import UsageError
from agent_magics.classroom.ledger import Ledger
from agent_magics.classroom.roster import students_in
from agent_magics.classroom.tables import read_table
from agent_magics.classroom.tokens import give_tokens

ADDRESSES, NAMES = ["ada@s.example", "bo@s.example"], ["Ada Müller", "Bo Li"]


def students(text, encoding="utf-8"):
    Path("roster.csv").write_bytes(text.encode(encoding))
    return students_in(Path("roster.csv"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "ada@s.example\nbo@s.example",
        "Name,E-mail\r\nAda,ADA@s.example \r\nBo,bo@s.example\r\n,\r\n\r\n",
        "sep=;\nNachname;Adresse\nMüller, Ada;ada@s.example\nLi, Bo;bo@s.example",
        "Name\tEmail address\rAda\tAda <ada@s.example>\rBo\tmailto:bo@s.example\rAda\tada@s.example",
        'Class 7b,,\n\nStudent,Parent e-mail,E-mail\n"M, Ada",p@h.example,ada@s.example\nBo,q@h.example,bo@s.example',
        "Login,Email,Owner\nada@s.example,ada@s.example,t@s.example\nbo@s.example,bo@s.example,t@s.example",
    ],
)
def test_addresses(text, encoding):
    assert students(text, encoding) == ADDRESSES


@pytest.mark.parametrize(
    "text",
    [
        "Ada Müller\nBo\u00a0 Li",
        "name\nAda Mu\u0308ller\n\nBo Li\n",
        "ID;Last name;First name;Email\n1;Müller;Ada;\n2;Li;Bo;",
        "Students\nName,Lecturer\nAda Müller,t@s.example\nName,Lecturer\nBo Li,t@s.example",
        "Student,ID\n  Points Possible,\nAda Müller,1\nBo Li,2",
        "Nom\nAda Müller\nBo Li",
        "Mark,Student Name\n1,Ada Müller\n2,Bo Li",
    ],
)
def test_names(text):
    assert students(text) == NAMES


def test_a_workbook():
    book = openpyxl.Workbook()
    for row in [("No.", "E-mail"), *enumerate(ADDRESSES)]:
        book.active.append(row)
    book.save("roster.xlsx")
    assert students_in(Path("roster.xlsx")) == ADDRESSES
    book.create_sheet().append(["cy@s.example"])
    book.save("roster.xlsx")
    with pytest.raises(UsageError, match="several sheets"):
        students_in(Path("roster.xlsx"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "from 1 to 5,000 students"),
        ("Name,Email\nAda,ada@s.example\nBo,bo at school", "row 3 has no e-mail address"),
        ("Ada,\nBo,bo@s.example\nCy,cy@s.example", "row 1 has no e-mail address"),
        ("Ada,ada@s.example,Student\nBo,,Student\nCy,cy@s.example,Student", "row 2 has no e-mail address"),
        ("Email\nbo@s.example\nada m@s.example", "row 3 has no e-mail address"),
        ("Name,Email\nAda,family@h.example\nBo,family@h.example", "row 3 has 'family@h.example' again"),
        ("Name\nAda\n---", "row 3 has no name"),
        ("Name,,Name\nAda,,Bo", "one column"),
        ("Name\nAda\nTotal: 1", "row 3 has no name"),
        ("Name\nBo Li\nbo li", "again"),
        ("Home email,School email\na@h.example,a@s.example", "'Home email' and 'School email'"),
        ("1,Ada\n2,Bo", "the heading Name"),
    ],
)
def test_a_doubtful_roster_is_refused_with_the_cause(text, said):
    with pytest.raises(UsageError, match=said):
        students(text)


@pytest.mark.parametrize(
    "text", ["Name\nAda Müller", "Prénom;Nom\nAda;Roy", "Email\nbo@school.example\nmüller@school.example"]
)
def test_an_old_windows_encoding_is_named_where_it_could_spoil_a_student(text):
    with pytest.raises(UsageError, match="Save the file as UTF-8"):
        students(text, "cp1252")


@pytest.mark.parametrize(("name", "encoding"), [("Müller", "cp1252"), ("Иванова", "cp1251"), ("表ソ", "cp932")])
def test_addresses_are_read_from_excels_plain_csv_in_any_code_page(name, encoding):
    text = f"Name;Email\r\n{name};ada@school.example\r\nBo {name};bo@school.example\r\n"
    assert students(text, encoding) == ["ada@school.example", "bo@school.example"]


def test_tokens_are_private_run_no_formula_and_keep_the_teachers_notes():
    with contextlib.closing(Ledger(Path("class"), may_be_new=True)) as ledger:
        path = give_tokens(ledger, ["=1+1", "Ada Müller"])
        path.write_text("\n".join(f"{';'.join(row)};sent" for row in read_table(path)), "utf-8-sig")
        give_tokens(ledger, ["=1+1", "Bo"])
        _, *rows = read_table(path)
        assert [(row[0], ledger.holder_of(row[1]), *row[2:]) for row in rows] == [
            ("'=1+1", "=1+1", "sent"),
            ("Ada Müller", "Ada Müller", "sent"),
            ("Bo", "Bo"),
        ]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
