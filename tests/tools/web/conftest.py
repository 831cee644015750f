import pytest

from tests.support.site import Site, page


@pytest.fixture
def site(cell):
    with Site({"/ferry": page("Ferry", "The boat. It takes 55 minutes.", '<a href="fares">Fares</a>')}) as running:
        running.pages["/fares"] = "<p>It costs 18 euros.</p>"
        cell(f"%agent_config search={running.url}")
        yield running


@pytest.fixture
def other():
    """A server of the test's own that nothing may reach."""
    with Site({"/": "<p>Secret.</p>"}) as running:
        yield running
    assert running.requests == []


@pytest.fixture
def browse(cell, server, site):
    def run(*calls, task=None, sites=None, options=""):
        cell(f"%agent me --no-model\n%agent bot --web {site.host if sites is None else sites} {options}")
        server.say(*calls, "Done.")
        return cell(f"%%initiate_chat me bot --max-turns 1\n{task or f'Read {site.url}/ferry.'}")

    return run
