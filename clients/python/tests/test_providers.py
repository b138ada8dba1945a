"""Runs each adapter on the real provider packages, and compares the stored usage with the scripted provider's bill."""

import asyncio
import json
import subprocess
import urllib.request
import uuid
from contextlib import suppress

import pytest
from provider_agents import create_langchain_turn, create_openai_agents_turn, create_pydantic_ai_turn, create_sdk_client
from scripted_model import NO_TELEMETRY
from support import BINARY, ROOT

from goal_sidecar import AsyncGoalSidecar

ERROR_CASES = json.loads((ROOT / "clients/testdata/provider-errors.json").read_text("utf-8"))
WORK, DELEGATE = {"tool": "work", "args": {}}, {"tool": "delegate", "args": {}}
FINISH = [{"claim": True}, {"text": "Done."}]
METERED_PROVIDERS = ("openai", "anthropic", "google")
# The OpenAI Agents SDK has no provider packages of its own for the others.
ADAPTERS = [
    *((create_turn, provider) for create_turn in (create_pydantic_ai_turn, create_langchain_turn) for provider in METERED_PROVIDERS),
    (create_openai_agents_turn, "openai"),
]


class Harness:
    """One provider server, sidecar and event loop for the whole module."""

    def __init__(self, server_url, loop, goals):
        self._server_url, self._loop, self._goals = server_url, loop, goals

    def add_script(self, provider, steps):
        return fetch_json(f"{self._server_url}/scripts", {"provider": provider, "steps": steps})["url"]

    def run_goal(self, turn, budget=None):
        async def run():
            session = self._goals.session(str(uuid.uuid4()))
            await session.create("Ship it", budget=budget)
            # A turn's error is in the goal's blocked reason.
            with suppress(Exception):
                await asyncio.wait_for(session.run(turn, retry_for=0.005), 60)
            return await session.get()

        return self._loop.run_until_complete(run())

    def run_script(self, create_turn, provider, steps, budget=None):
        url = self.add_script(provider, steps)
        return self.run_goal(create_turn(provider, url), budget), fetch_json(f"{url}/bill")

    def assert_retry_decision(self, failing_turn, is_retried):
        """Runs `failing_turn` as the first attempt, and asserts whether the sidecar retries its error."""

        async def turn(round):
            if round.attempt == 1:
                await failing_turn(round)
                raise AssertionError("the call did not fail")
            update_goal = next(tool for tool in round.tools if tool.name == "update_goal")
            await update_goal.call({"goal_id": round.goal.id, "revision": round.goal.revision, "action": "complete"})

        goal = self.run_goal(turn)
        assert goal.phase == ("complete" if is_retried else "blocked"), goal.blocked_reason
        assert "the call did not fail" not in str(goal.blocked_reason)


def fetch_json(url, body=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, body and json.dumps(body).encode()) as response:
        return json.load(response)


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    server_command = ["node", ROOT / "clients/testdata/providers.mjs"]
    with pytest.MonkeyPatch.context() as patch, subprocess.Popen(server_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        for name, value in {**NO_TELEMETRY, "NO_PROXY": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true"}.items():
            patch.setenv(name, value)
        loop = asyncio.new_event_loop()

        async def open_client():
            return await AsyncGoalSidecar(db=tmp_path_factory.mktemp("providers") / "goals.db", binary=BINARY)

        goals = loop.run_until_complete(open_client())
        yield Harness(server.stdout.readline().decode().strip(), loop, goals)
        loop.run_until_complete(goals.close())
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


def assert_usage_equals_bill(goal, bill):
    usage = goal.usage
    stored_tokens = (usage.tokens, usage.cached_input_tokens or 0, usage.cache_write_tokens or 0)
    assert stored_tokens == (bill["tokens"], bill["cachedInputTokens"], bill["cacheWriteTokens"])
    assert usage.cost_micros == pytest.approx(bill["costMicros"], rel=0.001)


@pytest.mark.parametrize(("create_turn", "provider"), ADAPTERS)
def test_adapter_charges_each_call_to_model_that_responded(harness, create_turn, provider):
    variant = {"variant": "priority"} if provider == "openai" else {}
    steps = [WORK, DELEGATE, WORK, {"text": "Helped."}, {"text": "Half way.", **variant}, *FINISH]
    goal, bill = harness.run_script(create_turn, provider, steps, {"cost_micros": 9_000_000})
    assert (goal.phase, bill["callCount"], len(goal.models)) == ("complete", 7, 2), goal.blocked_reason
    assert_usage_equals_bill(goal, bill)


@pytest.mark.parametrize(("create_turn", "provider"), ADAPTERS)
def test_adapter_stops_nested_agent_at_call_that_exhausts_cost_budget(harness, create_turn, provider):
    # At each provider's prices, the third call reaches this cost.
    cost_micros = {"openai": 17_000, "anthropic": 50_000, "google": 4000}[provider]
    goal, bill = harness.run_script(create_turn, provider, [DELEGATE, WORK], {"cost_micros": cost_micros})
    assert (goal.blocked_reason.code, goal.rounds_started, bill["callCount"]) == ("cost-budget", 1, 3)
    assert_usage_equals_bill(goal, bill)


@pytest.mark.parametrize(("create_turn", "provider"), ADAPTERS)
def test_adapter_charges_usage_that_interrupted_stream_had_stated(harness, create_turn, provider):
    goal, bill = harness.run_script(create_turn, provider, [WORK, {"interrupt": "close"}, *FINISH])
    assert (goal.phase, goal.rounds_started) == ("complete", 1), goal.blocked_reason
    assert_usage_equals_bill(goal, bill)


@pytest.mark.parametrize("create_turn", [create_pydantic_ai_turn, create_langchain_turn, create_openai_agents_turn])
def test_adapter_blocks_budgeted_goal_at_first_call_without_usage(harness, create_turn):
    goal, bill = harness.run_script(create_turn, "openai", [WORK, {**WORK, "omitUsage": True}, WORK], {"cost_micros": 9_000_000})
    assert (goal.blocked_reason.code, bill["callCount"]) == ("unmetered", 2)


@pytest.mark.parametrize(
    ("create_turn", "case"),
    [
        pytest.param(create_turn, case, id=f"{create_turn.__name__}-{provider}-{case['name']}")
        for create_turn, provider in [*ADAPTERS, (create_pydantic_ai_turn, "bedrock")]
        for case in ERROR_CASES
        if case["provider"] == provider
    ],
)
def test_adapter_error_is_classified(harness, create_turn, case):
    url = harness.add_script(case["provider"], [case["step"]])
    harness.assert_retry_decision(create_turn(case["provider"], url), case["isRetried"])


async def read_sdk_stream(provider, client):
    if provider == "bedrock":
        return list(client.converse_stream(modelId="main")["stream"])
    if provider == "openai":
        stream = await client.responses.create(model="main", input="Hello", stream=True)
    elif provider == "anthropic":
        stream = await client.messages.create(model="main", max_tokens=9, messages=[], stream=True)
    else:
        stream = await client.aio.models.generate_content_stream(model="main", contents="Hello")
    return [event async for event in stream]


# A raw stream that closes early raises no error.
@pytest.mark.parametrize(
    "case",
    [case for case in ERROR_CASES if case["step"].get("interrupt") != "close"],
    ids=lambda case: f"{case['provider']}-{case['name']}",
)
def test_sdk_error_is_classified(harness, case):
    client = create_sdk_client(case["provider"], harness.add_script(case["provider"], [case["step"]]))
    harness.assert_retry_decision(lambda _: read_sdk_stream(case["provider"], client), case["isRetried"])
