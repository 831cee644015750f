import functools
import gc
import threading

import pytest

from agent_magics import UsageError, configure, load
from tests.support.chats import python, said
from tests.support.server import error

EACH = "%%initiate_chat me bot --max-turns 1 --each rows "


def last_text(body):
    return body["messages"][-1]["content"]


@pytest.fixture(autouse=True)
def agents(cell):
    cell("%agent me --no-model\n%agent bot\nrows = list(range(6))")


def test_results_keep_the_input_order_and_a_failed_row_stops_no_other(cell, server):
    server.otherwise = lambda body: (
        error(400) if (row := int(last_text(body))) == 2 else {"text": f"row {row}", "delay": 0.1 - row / 100}
    )
    table = cell(EACH + "\n{{item}}").to_dataframe()
    assert list(table.summary.fillna("")) == ["row 0", "row 1", "", "row 3", "row 4", "row 5"]
    assert list(table["item"]) == list(range(6))
    assert list(table.index[table.stop_reason == "error"]) == [2] and "400" in table.error[2]
    assert not any(cell.ns["bot"].chat_messages.values())


def test_jobs_run_at_once(cell, server):
    together = threading.Barrier(3, timeout=60)
    chunks = server.chunks
    server.chunks = lambda reply: (together.wait(), chunks(reply))[1]
    assert [result.stop_reason for result in cell(EACH + "--jobs 3\n{{item}}")] == ["max_turns"] * 6


def test_a_tables_columns_win_and_schema_fields_become_columns(cell, server):
    cell("import pandas, pydantic\nrows = pandas.DataFrame({'items': ['a', 'b'], 'n': [1, 2]}, index=[7, 9])")
    cell("class Mark(pydantic.BaseModel):\n    n: int\n    summary: str")
    cell("%%agent bot --schema Mark\nMark {{item.items}}.")
    server.otherwise = '{"n": 5, "summary": "s"}'
    results = cell(EACH + "--carryover {{item.n}}\nGo.")
    assert results[1].prompt(1)[0]["content"].startswith("Mark b.") and said(results[1])[0] == "Go.\nContext: \n2"
    assert results.to_dataframe().loc[9, ["items", "n", "reply_n", "summary"]].tolist() == ["b", 2, 5, "s"]
    assert load(results.save("all.json")).to_dataframe().loc[9, ["items", "reply_n"]].tolist() == ["b", 5]


def test_a_misspelt_column_fails_the_cell(cell, server):
    cell("rows = [{'text': 'a'}]")
    with pytest.raises(UsageError, match="Did you mean 'text'"):
        cell(EACH + "\n{{item.txt}}")


@pytest.mark.parametrize("option", ["--code", "--work-dir out"])
def test_each_chat_has_its_own_work_dir(cell, option):
    cell(f"%agent bot --no-model {option}")
    results = cell(EACH + "\n" + python("open('row', 'a').write('{{item}}')"))
    assert [result.files[0].read_text() for result in results] == list("012345")


def test_one_budget_covers_all_and_running_again_pays_only_for_the_rest(cell, server, tmp_path):
    configure(cache=tmp_path / "cache", max_calls=4)
    assert [result.stop_reason for result in cell(EACH + "\n{{item}}")] == ["max_turns"] * 4 + ["budget"] * 2
    assert {result.stop_reason for result in cell(EACH + "\n{{item}}")} == {"max_turns"} and server.count == 6


@pytest.mark.kernel
def test_an_interrupt_keeps_the_finished_rows(kernel, server):
    server.otherwise = lambda body: {"text": "done", "delay": 0 if int(last_text(body)) < 3 else 60}
    kernel.run("%agent me --no-model\n%agent bot\nrows = list(range(9))\n%agent_config cache=cache")
    running = kernel.start(EACH + "--jobs 2\n{{item}}")
    kernel.until(lambda: server.count == 5 and "3 of 9" in str(kernel.shown()))
    kernel.manager.interrupt_kernel()
    assert kernel.finish(running).traceback and "6 not run" in running.text
    assert kernel.value("[chat.stop_reason for chat in last_chat]") == ["max_turns"] * 3 + ["interrupted"] * 6
    server.otherwise = "done"
    assert "not finished" not in kernel.run(EACH + "--jobs 2\n{{item}}").text and server.count == 5 + 6


def test_each_row_gets_its_own_answers(cell):
    results = cell('%%initiate_chat bot --each rows --max-turns 2 --answer "Row {{item}}"\nGo.')
    assert [said(result)[2] for result in results] == [f"Row {row}" for row in range(6)]


@pytest.mark.parametrize(("usual", "during"), [(700, 20_000), (50_000, 50_000), (0, 0)])
def test_garbage_is_collected_less_often_only_while_a_batch_runs(cell, server, request, usual, during):
    request.addfinalizer(functools.partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(usual)
    server.otherwise = lambda body: str(gc.get_threshold()[0])
    assert cell(EACH + "\n{{item}}")[0].summary == str(during)
    assert gc.get_threshold()[0] == usual


@pytest.mark.parametrize(
    ("table", "text"),
    [
        ("pandas.DataFrame({'x': pandas.Series([0.1], dtype='float32[pyarrow]')})", "0.1"),
        ("pandas.DataFrame({'x': pandas.Series([0.1], dtype='float32').astype('category')})", "0.1"),
        ("pandas.DataFrame({'x': pandas.Series([0.1], dtype='Float32')})", "0.1"),
        ("polars.DataFrame({'x': [[0.1]]}, schema={'x': polars.List(polars.Float32)})", "[0.1]"),
        ("polars.DataFrame({'x': [{'a': 0.1}]}, schema={'x': polars.Struct({'a': polars.Float32})})", "{'a': 0.1}"),
        ("pyarrow.table({'x': pyarrow.array([0.1], pyarrow.float32())})", "0.1"),
        ("pandas.DataFrame({'x': [float('nan')]})", ""),
        ("pandas.DataFrame({'x': pandas.Series([None], dtype='string')})", ""),
        ("pandas.DataFrame({'x': [pandas.NaT]})", ""),
        ("polars.DataFrame({'x': [None]})", ""),
    ],
)
def test_a_cell_reads_as_its_table_shows_it(cell, table, text):
    cell(f"import pandas, polars, pyarrow\nrows = {table}")
    assert said(cell(EACH + "\n<{{item.x}}> <{{item}}>")[0])[0] == f"<{text}> <x: {text}>"
    assert "0.100" not in said(cell("%%initiate_chat me bot --max-turns 1\n{{rows}}"))[0]


@pytest.mark.kernel
@pytest.mark.parametrize(("option", "rows"), [("", 200), ("--code", 30)])
def test_fewer_run_at_a_time_where_open_files_are_limited(kernel, server, option, rows):
    server.otherwise = {"text": python("import time; time.sleep(0.3)"), "delay": 0.2}
    kernel.run("import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))")
    kernel.run(f"%agent me --no-model {option}\n%agent bot\nrows = range({rows})")
    run = kernel.run("%%initiate_chat me bot --max-turns 2 --each rows --jobs 200\n{{item}}")
    assert f"at a time, and not {rows}, since this computer limits open files" in run.text
    assert kernel.value("[*{chat.error for chat in last_chat}]") == [None]
