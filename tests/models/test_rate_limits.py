import pytest

from agent_magics import ModelError
from agent_magics.models import client
from tests.support.chats import ask
from tests.support.server import error

SPENT = "You exceeded your current quota, please check your plan and billing details."


@pytest.fixture
def pauses(monkeypatch):
    asked, sleep = [], client.asyncio.sleep
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.5)
    monkeypatch.setattr(client, "asyncio", type("Recorder", (), {"sleep": lambda s: asked.append(s) or sleep(0)}))
    return asked


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        (error(429, headers={"Retry-After": "7"}), 7),
        (error(429, SPENT, details=[{"@type": "google.rpc.RetryInfo", "retryDelay": "9s"}]), 9),
        ({"status": 429, "body": [{"error": {"message": "Please retry in 12.5s.", "code": 429}}]}, 12.5),
        (error(429, "Limit 6000, used 5900. Please try again in 1m2.5s."), 62.5),
        (error(429, "Please try again in 850ms."), 0.85),
        (error(429, "Please retry after 20 seconds. To raise the limit, ..."), 20),
        (error(429, "Please try again. Retry (429) later.", details=[{"retryDelay": "9s"}]), 9),
        (error(503, "Please retry (503)"), 0.5),
        (error(503, "Busy: try again in 1 minute"), 60),
    ],
)
def test_it_waits_as_told(bot, server, pauses, fault, seconds):
    server.say(fault)
    assert ask(bot("a")) == "reply 2" and seconds <= pauses[0] <= 1.2 * seconds


def test_told_nothing_it_backs_off_over_a_minute(bot, server, pauses):
    server.otherwise = error(429, "Slow down.")
    with pytest.raises(ModelError, match="rate limit"):
        ask(bot("a"))
    assert 60 < sum(pauses) < 80 and pauses[0] < 1


@pytest.mark.parametrize(
    ("fault", "config", "retries"),
    [(error(429), {"max_retries": 1}, 1), (error(500), {}, 3), (error(429, headers={"Retry-After": "50"}), {}, 3)],
)
def test_patience_has_its_limits(bot, server, pauses, fault, config, retries):
    server.otherwise = fault
    with pytest.raises(ModelError):
        ask(bot("a", config))
    assert len(pauses) == retries


def test_with_another_model_to_turn_to_it_does_not_wait_a_minute(plain, server, pauses):
    server.otherwise = lambda body: error(429) if body["model"] == "first" else "Second."
    assert ask(plain("a", llm_config={"config_list": [server.config("first"), server.config("second")]})) == "Second."
    assert sum(pauses) < 5


def test_dashscopes_limit_for_a_minute_is_not_spent_credit(bot, server):
    server.say(error(429, SPENT, code="insufficient_quota"))
    assert ask(bot("a", {"api_type": "dashscope"})) == "reply 2"


@pytest.mark.parametrize("fault", [error(400, code="Arrearage"), error(429, "Free allocated quota exceeded.")])
def test_dashscopes_spent_credit_is(bot, server, fault):
    server.say(fault)
    with pytest.raises(ModelError, match="credit or quota is spent"):
        ask(bot("a", {"api_type": "dashscope"}))
