import random

import genai_prices
import pytest

from agent_magics import BudgetError, UsageError, configure, run_experiment
from agent_magics.display.terminal import TerminalScreen
from agent_magics.models import prices
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.providers import COMPATIBLE, DEFAULT_OPENAI_MODEL, PROVIDERS
from tests.support.chats import ask
from tests.support.server import Server, delta, error

CENT_A_CALL, KEYLESS = {"price": [1, 0]}, {"api_key": ""}


def test_the_budget_stops_before_the_next_call_even_in_a_nested_chat(bot, plain, server):
    configure(budget=0.025)
    critic, writer = plain("critic"), bot("writer", CENT_A_CALL)
    critic.register_nested_chats([{"recipient": bot("inner", CENT_A_CALL)}], trigger=writer)
    assert critic.initiate_chat(writer, message="Go.").stop_reason == "budget" and server.count == 3


def test_one_budget_covers_a_run_of_a_cell(cell, server):
    cell("%agent_config max_calls=3\n%agent a\nimport agent_magics")
    with pytest.raises(BudgetError, match="max_calls"):
        cell("for _ in range(5): a.generate_reply([{'content': 'Hi'}])")
    cell("a.generate_reply([{'content': 'Hi'}])")
    assert server.count == 4


def test_the_budget_option(cell, server):
    cell(f"config = {server.config(**CENT_A_CALL)}\n%agent a --llm-config config\n%agent b --llm-config config")
    assert cell("%%initiate_chat a b --budget 0.015\nGo.").stop_reason == "budget" and server.count == 2


def test_cached_calls_are_counted_apart(bot, tmp_path):
    configure(cache=tmp_path / "cache")
    ann, bob = bot("ann", CENT_A_CALL), bot("bob", CENT_A_CALL)
    ann.initiate_chat(bob, message="Go.", max_turns=1)
    configure(max_calls=0)
    cost = ann.initiate_chat(bob, message="Go.", max_turns=1).cost
    assert cost["usage_excluding_cached_inference"] == {"total_cost": 0}
    assert cost["usage_including_cached_inference"]["total_cost"] == 0.01


def test_an_unknown_price_is_never_zero(bot, capsys):
    chat = bot("a").initiate_chat(bot("b", KEYLESS), message="Go.", max_turns=1)
    cost = chat.cost["usage_excluding_cached_inference"]
    assert cost["total_cost"] is None and cost["m"]["cost"] is None
    assert "cost unknown, so only max_calls guards it" in capsys.readouterr().out


@pytest.mark.parametrize("price", ["12", "n/a", 0.5, [1], [1, 2, 3], [-1, 0], [1, float("nan")], [1, None]])
def test_a_price_that_is_not_two_amounts_is_refused(bot, price):
    with pytest.raises(UsageError, match=r"price is \[prompt, completion\]"):
        bot("ann", {"price": price}).generate_reply([{"role": "user", "content": "Hi."}])


def test_a_listed_model_is_priced(bot):
    agent = bot("a", {"model": "gpt-4o-mini"})
    ask(agent)
    assert agent.get_total_usage()["total_cost"] == pytest.approx((10 * 0.15 + 2 * 0.6) / 1e6)


@pytest.mark.parametrize("model", ["gpt-4o-mini", "gemini-2.5-pro"])  # the second is priced in tiers
@pytest.mark.parametrize(("prompt", "completion", "cached"), [(10, 2, 0), (5000, 300, 4096), (300_000, 1000, 0)])
def test_prices_are_those_of_the_list(model, prompt, completion, cached):
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
    listed = genai_prices.Usage(input_tokens=prompt, output_tokens=completion, cache_read_tokens=cached)
    expected = float(genai_prices.calc_price(listed, model).total_price)
    assert prices.cost(Endpoint(COMPATIBLE, model), model, usage) == pytest.approx(expected)


@pytest.mark.parametrize(
    "written", [{"prompt_tokens_details": {"cache_write_tokens": 900}}, {"cache_creation_input_tokens": 900}]
)
def test_writing_to_a_providers_cache_is_priced(written):
    model, usage = "claude-haiku-4-5", {"prompt_tokens": 1000, "completion_tokens": 10}
    endpoint = Endpoint(PROVIDERS["anthropic"], model)
    extra = prices.cost(endpoint, model, usage | written) - prices.cost(endpoint, model, usage)
    assert extra == pytest.approx(900 * (1.25 - 1) / 1e6)


@pytest.mark.parametrize("has_usage", [True, False])
def test_a_paid_model_with_no_known_price_is_still_held_to_the_budget(bot, server, has_usage, capsys):
    chunks, config = server.chunks, {"api_type": "mistral", "model": "unheard-of"}
    server.chunks = lambda reply: (chunk for chunk in chunks(reply) if has_usage or "usage" not in chunk)
    configure(budget=0.002)
    result = bot("a", config).initiate_chat(bot("b", config), message="Go.", max_turns=20)
    assert result.stop_reason == "budget" and 1 < server.count < 10 and "price=IN,OUT" in result.error
    assert result.cost["usage_excluding_cached_inference"]["total_cost"] is None
    assert "the budget assumes a high price" in capsys.readouterr().out


def stop_reason(bot, config):
    configure(budget=0.0001)
    return bot("a", config).initiate_chat(bot("b", config), message="Go.", max_turns=5).stop_reason


@pytest.mark.parametrize("config", [{}, {**KEYLESS, "default_headers": {"X-Api-Key": "key"}}])
def test_the_high_price_is_assumed_wherever_a_key_is_sent(bot, config):
    assert stop_reason(bot, config) == "budget"


@pytest.mark.parametrize("config", [KEYLESS, {"api_type": "vllm"}, {"api_type": "ollama"}])
def test_no_price_is_assumed_for_a_free_server(bot, config):
    assert stop_reason(bot, config) == "max_turns"


@pytest.mark.parametrize(("price", "cost"), [("0", 0), ("1,2", 0.014), ([1, 2], 0.014), ("$1, $2", 0.014)])
def test_the_setting_price_takes_the_place_of_the_high_one(bot, price, cost):
    configure(price=price)
    ask(agent := bot("a"))
    assert agent.get_total_usage()["total_cost"] == pytest.approx(cost)


def test_the_setting_price_leaves_a_known_one_alone(bot):
    configure(price="0")
    ask(agent := bot("a", {"model": "gpt-4o-mini"}))
    assert agent.get_total_usage()["total_cost"] > 0


@pytest.mark.parametrize("price", ["1", "1,2,3", "-1,0", "nan,0", "cheap"])
def test_a_wrong_price_setting_is_refused(price):
    with pytest.raises(UsageError, match="IN,OUT"):
        configure(price=price)


TWO_DOLLARS = {"text": "word " * 2000}
DOLLAR_A_THOUSAND = {"price": [0, 1]}


@pytest.mark.parametrize("ending", ["cut", "error", "garble", "stall"])
def test_a_reply_that_breaks_off_is_counted_before_the_retry(bot, plain, server, ending):
    server.otherwise = TWO_DOLLARS | {"then": ending}
    chat = plain("me").initiate_chat(bot("a", DOLLAR_A_THOUSAND | {"timeout": 0.5}), message="Go.", max_turns=1)
    assert (chat.stop_reason, server.count) == ("budget", 1)
    assert chat.cost["usage_excluding_cached_inference"]["total_cost"] >= 2


def test_a_reply_that_breaks_off_is_counted_before_the_fallback(plain, server):
    server.otherwise = TWO_DOLLARS | {"then": "cut"}
    models = [server.config(name, max_retries=0, **DOLLAR_A_THOUSAND) for name in ("first", "second")]
    with pytest.raises(BudgetError):
        ask(plain("a", llm_config=models))
    assert server.count == 1


def test_a_reply_that_is_stopped_is_counted(bot, plain, server, monkeypatch):
    def stop_when_all_has_come(screen, activities):
        if activities and len(activities[0].pieces) == 2000:
            raise KeyboardInterrupt

    monkeypatch.setattr(TerminalScreen, "refresh", stop_when_all_has_come)
    server.say(TWO_DOLLARS | {"then": "stall"})
    with pytest.raises(KeyboardInterrupt) as stop:
        plain("me").initiate_chat(bot("a", DOLLAR_A_THOUSAND), message="Go.", max_turns=1)
    assert stop.value.result.cost["usage_excluding_cached_inference"]["total_cost"] >= 2


def test_a_request_that_was_turned_away_costs_nothing(bot, server):
    server.say(error(503), error(429))
    ask(agent := bot("a", CENT_A_CALL))
    assert agent.get_total_usage()["total_cost"] == 0.01


@pytest.mark.parametrize(
    ("reported", "cost"),
    [
        ({"cost": 0, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.025, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}, 0.525),
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": None}}, 0.5),
    ],
)
def test_openrouter_with_and_without_a_key_of_the_users_own(bot, server, reported, cost):
    server.chunks = lambda reply: [delta("stop", content="Hi"), {"usage": {"prompt_tokens": 9, **reported}}]
    ask(agent := bot("a", {"api_type": "openrouter"}))
    assert agent.get_total_usage()["total_cost"] == cost


@pytest.mark.parametrize(
    "usage", ["many", {"prompt_tokens": "many"}, {"prompt_tokens": -5, "cost": [1]}, {"total_tokens": 1e99}]
)
def test_a_garbled_report_of_usage_leaves_the_reply_and_the_budget_working(bot, server, usage):
    server.chunks = lambda reply: [delta("stop", content="Hi"), {"usage": usage}]
    assert stop_reason(bot, {}) == "budget"


def test_geminis_own_spelling_of_a_name_is_priced():
    def cost(name):
        return prices.cost(Endpoint(PROVIDERS["gemini"], name), name, {"prompt_tokens": 1000})

    assert cost("models/gemini-2.5-pro") == cost("gemini-2.5-pro") > 0


class UnreliableServer(Server):
    """Bills a token for each word that it reads or writes, however the reply ends."""

    PRICE, LONGEST = (0.1, 0.2), 300

    def __init__(self, seed):
        super().__init__()
        self.chance, self.billed = random.Random(seed), 0.0
        self.otherwise = self.draw

    def draw(self, body):
        ending = self.chance.choice(["whole", "no usage", "cut", "error", "stall", "silence", "hang up"])
        written = 0 if ending in ("silence", "hang up") else self.chance.randint(1, self.LONGEST)
        read = sum(len(message["content"].split()) for message in body["messages"])
        self.billed += (read * self.PRICE[0] + written * self.PRICE[1]) / 1000
        usage = ending == "whole" and {"prompt_tokens": read, "completion_tokens": written}
        special = {"silence": {"delay": 1}, "hang up": {"hang_up": True}, "whole": {}, "no usage": {}}
        return {"text": "a " * written, "usage": usage, **special.get(ending, {"then": ending})}

    def chunks(self, reply):
        yield from (chunk for chunk in super().chunks(reply) if "usage" not in chunk)
        yield from [{"usage": reply["usage"]}] if reply["usage"] else []


@pytest.mark.parametrize(("seed", "jobs"), [(1, 1), (2, 1), (3, 4), (4, 8)])
def test_an_unreliable_server_bills_at_most_the_budget_and_the_calls_under_way(plain, seed, jobs):
    budget, prompt_words = 0.5, 200
    configure(budget=budget)
    with UnreliableServer(seed) as server:
        agent = plain("a", llm_config=server.config(price=server.PRICE, timeout=0.3))
        chats = run_experiment(plain("me"), agent, "x " * prompt_words, repeat=80, jobs=jobs, max_turns=1)
    dearest = ((prompt_words + 10) * server.PRICE[0] + server.LONGEST * server.PRICE[1]) / 1000
    assert chats[-1].stop_reason == "budget"
    assert budget / 2 < server.billed <= budget + jobs * dearest


def test_a_magics_chat_ends_when_an_agent_with_no_model_has_nothing_to_say(cell, server):
    cell("%agent me --no-model\n%agent rater\nrows = list('abcdef')")
    chats = cell("%%initiate_chat me rater --each rows\nRate {{item}}")
    assert server.count == 6
    assert [chat.summary[:5] for chat in chats] == ["reply"] * 6


@pytest.mark.parametrize(("agent", "chat"), [("--auto-reply More.", ""), ("--code", ""), ("", "--max-turns 3")])
def test_an_auto_reply_code_or_a_length_keeps_such_a_chat_going(cell, server, agent, chat):
    cell(f"%agent me --no-model {agent}\n%agent rater")
    cell(f"%%initiate_chat me rater {chat}\nRate this.")
    assert server.count >= 3


def test_a_default_model_that_is_paid_is_named_and_announced_once(cell, monkeypatch, capsys):
    monkeypatch.delenv("AGENT_MAGICS_MODEL")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    cell("%agent me --no-model\n%agent bot")
    assert f"Agent bot ({DEFAULT_OPENAI_MODEL})" in capsys.readouterr().out
    for _ in range(2):
        cell("%%initiate_chat me bot\nHi")
    assert capsys.readouterr().err.count(f"{DEFAULT_OPENAI_MODEL}, which is paid") == 1
