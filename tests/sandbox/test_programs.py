"""What a block needs from earlier ones."""

import pytest

from agent_magics.sandbox.programs import completed, free_names, without_looks


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("df = df.dropna()", {"df"}),
        ("df = load()\ndf.head()", {"load"}),
        ("[row for row in rows if row > least]", {"rows", "least"}),
        ("def f(x):\n    return x * rate\nrate = 2", set()),
        ("total += 1", {"total"}),
        ("f'{name}'", {"name"}),
        ("not python", {"python"}),
        ("def (", set()),
    ],
)
def test_free_names(code, names):
    assert free_names(code) == names


def test_only_the_statements_that_are_needed_are_taken():
    earlier = "import math\nprint(df.head())\nunused = 1\ndf['b'] = math.pi\ndf.dropna(inplace=True)\ndf.info()"
    program = completed("print(df.b.sum())", [earlier], [], {"df": None})
    assert program == (["import math", "df['b'] = math.pi", "df.dropna(inplace=True)"], {"df"})


def test_an_earlier_question_does_not_change_the_notebooks_variable():
    assert completed("print(len(df))", [], ["df = df[df.a > 1]"], {"df": None}).preamble == []


def test_the_latest_assignment_wins():
    assert completed("plt.plot(x)", [], ["x = 1", "x = 2"], {}).preamble == [
        "import matplotlib.pyplot as plt",
        "x = 2",
    ]


def test_looks_at_the_data_go_but_results_stay():
    code = "# Check\nprint(df.columns)\nprint('Types', df['a'].unique())\nprint(df.sort_values('a').head())\ndf.head()"
    assert without_looks(code) == "print(df.sort_values('a').head())\ndf.head()"
