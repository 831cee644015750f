import functools
import importlib.util
import json
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy
import pandas
import pytest

from agent_magics.sandbox import warm_worker
from agent_magics.sandbox.worker import values


def test_pandas_and_a_shown_figure(box):
    result = box.run("import pandas, matplotlib.pyplot as plt\npandas.Series([1, 3]).plot()\nplt.show()")
    [figure] = result.files
    assert (result.exit_code, result.output, figure.name) == (
        0,
        "[The user sees a figure.]\n",
        "figure-1.png",
    ) and figure.data[1:4] == b"PNG"


def test_a_figure_that_is_saved_and_shown_appears_once(best_box):
    result = best_box.run("import matplotlib.pyplot as plt\nplt.plot([1])\nplt.savefig('a.png')\nplt.show()")
    assert [file.name for file in result.files] == ["a.png"]


@pytest.mark.slow
def test_scikit_learn_with_worker_processes(box):
    code = """
from sklearn import datasets, model_selection, tree
data = datasets.load_iris(return_X_y=True)
print(model_selection.cross_val_score(tree.DecisionTreeClassifier(), *data, cv=2, n_jobs=2).mean() > 0.8)"""
    assert box.run(code, timeout=200).output == "True\n"


def test_multiprocessing(box):
    code = """
import multiprocessing
def square(x): return x * x
if __name__ == "__main__":
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(square, [2, 3]))
    print(multiprocessing.Value("i", 7).value)"""
    assert box.run(code).output == "[4, 9]\n[4, 9]\n7\n"


def test_shell_pipelines(box):
    script = "printf 'b\\na\\n' > f; cp f g; sort g | python -c 'print(input().upper())'; yes | head -1"
    assert box.run(script, language="sh").output == "A\ny\n"


@pytest.fixture
def index(tmp_path):
    with zipfile.ZipFile(tmp_path / "throwaway-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("throwaway.py", "VALUE = 5")
        wheel.writestr("throwaway-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: throwaway\nVersion: 1\n")
        wheel.writestr("throwaway-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("throwaway-1.dist-info/RECORD", "")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{web.server_port}/"
        web.shutdown()


def test_pip_installs_into_a_throwaway_environment(box, index):
    install = f"%pip install -q --no-index --find-links {index} throwaway\nimport throwaway\nthrowaway.VALUE"
    assert box.run(install, network=True, timeout=200).output == "5\n"
    assert box.run("import throwaway").exit_code == 0
    assert type(box)(box.layer).run("import throwaway").exit_code == 1
    assert not importlib.util.find_spec("throwaway")


def test_a_blocked_download_is_explained_to_both(box, index):
    download = f"import urllib.request\nurllib.request.urlopen({index!r}).status"
    result = box.run(download)
    assert "[sandbox] The sandbox has no network" in result.output and "--network" in result.hints[0]
    assert box.run(download, network=True).output == "200\n"


def test_a_file_beside_the_notebook_earns_a_hint(best_box, tmp_path):
    (tmp_path / "data.csv").touch()
    assert "--files data.csv" in best_box.run("open('data.csv')").hints[0]


@pytest.mark.parametrize(
    ("code", "exit_code", "output"),
    [
        ("x = 6\nx * 7", 0, "42\n"),
        ("open('f', 'w').write('abc')", 0, ""),
        ("import sys\nprint(1); print(2, file=sys.stderr); print(3); sys.exit(4)", 4, "1\n2\n3\n"),
        ("%matplotlib inline\nif True:\n    !echo from shell", 0, "from shell\n"),
        ("print('''\n!kept\n''')", 0, "\n!kept\n\n"),
        ("import os\nprint(os.getcwd(), os.path.abspath('a/b'))", 0, ". a/b\n"),
        ("import threading\nthreading.Timer(.1, print, ['late']).start()", 0, "late\n"),
        ("1 / 0", 1, 'Traceback (most recent call last):\n  File "block.py", line 1'),
        ("import os\nos.abort()", 134, ""),
    ],
)
def test_code_as_models_write_it(best_box, code, exit_code, output):
    result = best_box.run(code)
    assert result.exit_code == exit_code
    assert result.output.startswith(output) if exit_code == 1 else result.output == output


def test_input_fails_at_once_with_a_reason(best_box):
    assert "Put the value in the code" in best_box.run("input('Name? ')").output


def test_a_file_left_open_is_written(best_box):
    assert best_box.run("f = open('a.txt', 'w')\nf.write('kept')").files[0].data == b"kept"


def test_each_block_is_fresh_and_the_first_failure_stops_the_rest(best_box):
    result = best_box.run("x = 1", "print(x)", "open('never', 'w')")
    assert "NameError" in result.output and result.files == ()


def test_forks_do_not_share_random_numbers(best_box):
    draws = [best_box.run("import random, numpy\nprint(random.random(), numpy.random.rand())").output for _ in "ab"]
    assert len({number for draw in draws for number in draw.split()}) == 4


def test_stateful_keeps_variables_through_errors_but_not_timeouts(box):
    assert box.run("x = 1\n1 / 0", stateful=True).exit_code == 1
    assert box.run("x + 1", stateful=True).output == "2\n"
    assert "earlier blocks are gone" in box.run("while True: pass", stateful=True, timeout=0.3).output
    assert "NameError" in box.run("x", stateful=True).output


def test_a_system_that_cannot_fork_still_runs_code(open_box, monkeypatch):
    monkeypatch.setattr(warm_worker, "CAN_FORK", False)
    assert open_box.run("x = 2", "print(x)", stateful=True).output == "2\n"
    assert open_box.run("print('a')\nwhile True: pass", timeout=1).exit_code == 124


TABLE = pandas.DataFrame(
    {
        "n": [1, 2],
        "text": ["é", None],
        "when": pandas.to_datetime(["2026-01-02", None]).tz_localize("UTC"),
        "kind": pandas.Categorical(["a", "b"], ordered=True),
        "maybe": pandas.array([1, None], dtype="Int64"),
        "x": [0.5, float("nan")],
    }
)


def round_trip(box, value):
    box.share({"given": value})
    return values.decode(json.loads(box.run("back = given", get=("back",)).values)["back"])


@pytest.mark.parametrize("table", [TABLE, TABLE.set_index(["n", "kind"]), TABLE.iloc[:0], TABLE[["n", "x"]].T])
def test_tables_go_in_and_come_back(best_box, table):
    pandas.testing.assert_frame_equal(round_trip(best_box, table), table, check_index_type="equiv")


def test_plain_data_and_arrays_go_in_and_come_back(best_box):
    plain = {1: (2.5, None), "set": {b"x"}, "big": 10**30, "day": pandas.Timestamp("2026-01-01").date()}
    assert round_trip(best_box, plain) == plain
    assert round_trip(best_box, numpy.arange(6).reshape(2, 3)).tolist() == [[0, 1, 2], [3, 4, 5]]
    pandas.testing.assert_series_equal(round_trip(best_box, TABLE.x), TABLE.x)


def test_other_objects_and_pickled_arrays_are_refused(best_box):
    with pytest.raises(TypeError, match="not plain data"):
        values.decode(json.loads(best_box.run("class A: pass\na = A()", get=("a",)).values)["a"])
    forged = "import base64, io, numpy\nb = io.BytesIO()\nnumpy.save(b, numpy.array([print]))\n"
    forged += "base64.b64encode(b.getvalue())"
    with pytest.raises(ValueError, match="allow_pickle"):
        values.decode(["array", best_box.run(forged).output[2:-2]])


def test_a_value_that_cannot_come_back_is_refused_and_spares_the_others(best_box):
    code = "import math, numpy\nhuge = math.factorial(2000); when = numpy.datetime64(5, 'ns')\n"
    code += "masked = numpy.ma.array([1])"
    found = json.loads(best_box.run(code, get=("huge", "when", "masked")).values)
    assert found["huge"][0] == found["masked"][0] == "refused"
    assert repr(values.decode(found["when"])) == repr(numpy.datetime64(5, "ns"))


def test_a_stateful_process_takes_only_the_shared_values_that_changed(best_box):
    best_box.share({"a": 1, "b": 1})
    best_box.run("a += 10; b += 10", stateful=True)
    best_box.share({"a": 1, "b": 2})
    assert best_box.run("a, b", stateful=True).output == "(11, 2)\n"


def test_code_that_makes_up_its_own_data_is_pointed_out(best_box):
    best_box.share({"data": [1]})
    assert "may not be from your data" in best_box.run("data = [5, 6]\nprint(data)").hints[0]
    assert best_box.run("data = sorted(data)").hints == ()


@pytest.mark.parametrize(
    ("drawing", "is_hidden"),
    [
        ("plt.bar([1, 1, 2], [5, 6, 7])", True),
        ("plt.barh(['a', 'a'], [5, 6]); plt.savefig('a.png')", True),
        ("plt.bar([1, 2], [5, 6]); plt.bar([1, 2], [1, 1])", False),
        ("plt.bar([1, 1], [5, 6], bottom=[0, 5]); plt.bar([1, 1], [5, -6])", False),
        ("plt.hist([[1, 1, 2], [2, 3]], stacked=True)", False),
    ],
)
def test_bars_that_hide_each_other_are_reported(best_box, drawing, is_hidden):
    result = best_box.run(f"import matplotlib.pyplot as plt\n{drawing}")
    assert ("bars hide others" in result.output, result.exit_code, len(result.files)) == (is_hidden, 0, 1)
