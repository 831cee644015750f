import genai_prices
import pytest

from agent_magics import BudgetError, UsageError, configure
from agent_magics.models import prices
from agent_magics.models.endpoints import Endpoint
from agent_magics.models.providers import COMPATIBLE, PROVIDERS
from tests.support.chats import ask

CENT_A_CALL = {"price": [1, 0]}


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
    cost = bot("a").initiate_chat(bot("b"), message="Go.", max_turns=1).cost["usage_excluding_cached_inference"]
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
    assert result.stop_reason == "budget" and 1 < server.count < 10 and '"price" in its llm_config' in result.error
    assert result.cost["usage_excluding_cached_inference"]["total_cost"] is None
    assert "the budget assumes a high price" in capsys.readouterr().out


def test_a_server_of_ones_own_has_no_stand_in_price(bot):
    configure(budget=0.0001)
    assert bot("a").initiate_chat(bot("b"), message="Go.", max_turns=5).stop_reason == "max_turns"
