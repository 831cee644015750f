"""What a block displays can neither run a script nor fetch an address, even one of Jupyter's own."""

import pytest

from tests.support.chats import python

pytestmark = pytest.mark.xdist_group("untrusted")
HOSTILE = r'''
import altair as alt, plotly.graph_objects as go, plotly.express as px, pandas as pd
from IPython.display import HTML, SVG, Markdown, Javascript, display
bait, script = "/bait", "document.title='hacked'"
display(HTML(f"""<b>kept</b><script>{script}</script><img src="{bait}" onerror="{script}"><iframe src="{bait}"></iframe>
<style>@import url({bait});</style><p style="background:url({bait})">x</p><link rel=stylesheet href="{bait}">
<table background="{bait}"><tr><td class="tex2jax_process">$\\href{{javascript:x}}{{y}}$</td></tr></table>
<svg onload="{script}"><image href="{bait}"/></svg><video poster="{bait}"></video><img srcset="{bait}">"""))
display(SVG(f"""<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="{script}"><script>{script}</script>
<image href="{bait}" width="9" height="9"/></svg>"""))
display(Markdown(f"![a]({bait}) <img src={bait}>"), Javascript(script))
bar = go.Bar(x=["a"], y=[1])
go.Figure(bar, layout={"title": '<b style="mask:u\\72l(/bait)">drawn</b> $\\style{a}{b}$', "height": 200}).show()
go.Figure(bar, layout={"images": [{"source": bait, "sizex": 1, "sizey": 1}]}).show()
go.Figure(go.Scattergeo(lat=[1], lon=[1])).show()
table = pd.DataFrame({"image": [bait], "n": [1]})
chart = alt.Chart(table, height=50)
options = {"embedOptions": {"config": bait}}
display(chart.mark_bar(tooltip={"content": "data"}).encode(x="n").properties(usermeta=options))
display(alt.Chart(bait).mark_bar(), chart.mark_image(width=9, height=9).encode(url="image"))
display(chart.mark_bar().add_params(alt.param(bind=alt.binding(input="text", name="n"), value="")))
'''


def test_html_svg_and_charts_from_a_block(start):
    lab = start([python(HOSTILE), "Done."], "%%initiate_chat me bot --answer '' --answer exit\nGo.")
    fetched = []
    lab.page.on("request", lambda request: "bait" in request.url[:200] and fetched.append(request.url))
    lab.output("You ended the chat")
    assert "exit code 0" in (shown := lab.text_of_outputs()) and shown.count("is not drawn") == 4, shown
    for drawing in (".js-plotly-plot .barlayer .point", ".vega-embed canvas"):
        lab.page.locator(drawing).first.hover(force=True)
        lab.page.wait_for_timeout(500)
    assert lab.page.locator(".vega-embed canvas").count() == 2 and lab.output("kept").is_visible()
    assert fetched == [] and "hacked" not in lab.page.title()
