import json

import pytest

from agent_magics.core.messages import Shown
from agent_magics.display.charts import UnsafeChart, safe_spec
from agent_magics.display.html import Card
from agent_magics.display.live import transcript
from agent_magics.sandbox.worker.showing import PLOTLY, VEGA_LITE

UNSAFE = [
    (PLOTLY, {"data": [{"type": "scattermap"}]}),
    (PLOTLY, {"data": [{"type": "image", "source": "/a.png"}]}),
    (PLOTLY, {"layout": {"template": {"layout": {"images": [{"source": "/a.png"}]}}}}),
    (PLOTLY, {"frames": [{"layout": {"images[0].source": "/a.png"}}]}),
    (PLOTLY, {"layout": {"updatemenus": [{"buttons": [{"args": ["type", "scattergeo"]}]}]}}),
    (PLOTLY, []),
    (VEGA_LITE, {"layer": [{"data": {"url": "/a.json"}}]}),
    (VEGA_LITE, {"config": {"mark": {"cursor": {"expr": "'ur' + 'l(/a)'"}}}}),
    (VEGA_LITE, {"encoding": {"href": {"field": "a"}}}),
    (VEGA_LITE, {"params": [{"bind": {"input": "text", "onfocus": "x()"}}]}),
    (VEGA_LITE, {"params": [{"bind": {"a": {"input": "text", "onfocus": "x()"}}}]}),
    (VEGA_LITE, {"transform": [{"calculate": "event.view"}]}),
    (VEGA_LITE, "/a.json"),
]


@pytest.mark.parametrize(("kind", "spec"), UNSAFE)
def test_a_chart_that_could_fetch_or_run_is_refused(kind, spec):
    with pytest.raises(UnsafeChart):
        safe_spec(Shown("", kind, json.dumps(spec).encode()))


def test_ordinary_charts_pass():
    altair, express, pandas = map(pytest.importorskip, ("altair", "plotly.express", "pandas"))

    table = pandas.DataFrame({"event": ["a", "b"], "url": [1, 2], "source": ["x", "y"]})
    figures = [express.bar(table, "event", "url", color="source", animation_frame="event"), express.imshow([[1, 2]])]
    for figure in [*figures, express.treemap(table, path=["event"]), express.pie(table, "event")]:
        assert len(safe_spec(Shown("", PLOTLY, figure.to_json().encode()))["data"]) == len(figure.data)
    chart = altair.Chart(table).mark_point(tooltip=True).encode(x="url").transform_filter(altair.datum.event != "a")
    choice = altair.selection_point(fields=["event"], bind=altair.binding_select(options=["a", "b"]))
    assert safe_spec(Shown("", VEGA_LITE, chart.add_params(choice).interactive().to_json().encode()))["mark"]


@pytest.mark.parametrize("every", [1, 2, 7])
def test_however_many_charts_there_are_the_outputs_stay_few_and_in_order(monkeypatch, every):
    outputs = {}
    monkeypatch.setattr(
        transcript, "display", lambda bundle, raw, display_id, update: outputs.update({display_id: bundle})
    )
    page = transcript.Transcript()
    for number in range(90):
        page.add(Card("", f"<{number}>", () if number % every else ({PLOTLY: number, "text/plain": ""},)))
        page.show_for_now(Card("", "passing"))
    assert (
        "".join(one["text/plain"] for one in outputs.values()).replace("\n", "")
        == "".join(f"<{n}>" for n in range(90)) + "passing"
    )
    assert len(outputs) < 45 and [one[PLOTLY] for one in outputs.values() if PLOTLY in one][-1] > 82
