"""Runs each adapter with its framework's real provider class, against the scripted model and the real sidecar."""

import asyncio
import functools
import itertools
import json
import subprocess
import sys
import threading

import pytest
from scripted_model import (
    CACHED_TOKENS,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    ScriptedModel,
    claim_step,
    disconnect_step,
    error_step,
    stall_step,
    text_step,
    tool_call_step,
)
from support import BINARY, build_source_env, run_cli

from goal_sidecar import AsyncGoalSidecar

# Each factory builds a turn from an agent with the tools `work` and `delegate`. SDK retries are disabled, so errors reach the loop.


def make_pydantic_ai_turn(work, on_text, max_steps, **options):
    from openai import AsyncOpenAI
    from pydantic_ai import Agent, RunContext, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from goal_sidecar.pydantic_ai import AgentTurn

    model = OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0)))

    async def delegate(ctx: RunContext, input: str) -> str:
        return (await Agent(model).run(input, usage=ctx.usage)).output

    async def handle_events(ctx, events):
        async for _ in events:
            on_text()

    agent = Agent(model, instructions="Be brief.", tools=[work, delegate])
    return AgentTurn(agent, event_stream_handler=handle_events, usage_limits=UsageLimits(request_limit=max_steps), **options)


def make_openai_agents_turn(work, on_text, max_steps, **options):
    from agents import Agent, OpenAIResponsesModel, function_tool
    from openai import AsyncOpenAI

    from goal_sidecar.openai_agents import AgentTurn

    model = OpenAIResponsesModel("scripted", AsyncOpenAI(max_retries=0))
    delegate = Agent("helper", model=model).as_tool("delegate", "Asks a helper.")
    # The start of this API's stream has no usage, so there is nothing to wait for.
    on_text()
    tools = [function_tool(work, failure_error_function=None), delegate]
    return AgentTurn(Agent("worker", instructions="Be brief.", model=model, tools=tools), max_turns=max_steps, **options)


def make_langchain_turn(work, on_text, max_steps, middleware=True, checkpointer=None, **options):
    from langchain.agents import create_agent
    from langchain_core.callbacks import AsyncCallbackHandler
    from langchain_openai import ChatOpenAI

    from goal_sidecar.langchain import AgentTurn, GoalTools

    model = ChatOpenAI(model="scripted", max_retries=0, streaming=True, stream_usage=True)

    async def delegate(input: str) -> str:
        """Asks a helper."""
        return (await create_agent(model).ainvoke({"messages": [input]}))["messages"][-1].text

    class TokenHandler(AsyncCallbackHandler):
        async def on_llm_new_token(self, *_, **__):
            on_text()

    middleware = [GoalTools()] if middleware else []
    agent = create_agent(model, [work, delegate], system_prompt="Be brief.", middleware=middleware, checkpointer=checkpointer)
    config = {"recursion_limit": 2 * max_steps, "callbacks": [TokenHandler()], "configurable": {"thread_id": "s"}}
    return AgentTurn(agent, config=config, **options)


class Harness:
    def __init__(self, make_turn, model, session, db):
        self.make_turn, self.model, self.session, self.db = make_turn, model, session, db
        self.streaming = threading.Event()

    def set_script(self, *script, max_steps=50, **options):
        async def work(step: str) -> str:
            """Does one step."""
            if step == "crash":
                raise RuntimeError("The tool broke.")
            if step == "pause":
                await self.session.command("pause")
                await asyncio.Event().wait()
            return f"did {step}"

        self.model.steps = iter(script)
        self.turn = self.make_turn(work, self.streaming.set, max_steps, **options)

    async def run(self, *script, max_steps=50, verify=None, tokens=1_000_000):
        self.set_script(*script, max_steps=max_steps)
        await self.session.create("Ship it", budget={"tokens": tokens}, completion="verified" if verify else None)
        return await self.session.run(self.turn, verify=verify)

    async def resume(self):
        await self.session.command("resume")
        return await self.session.run(self.turn)

    def pause_once_streaming(self):
        assert self.streaming.wait(30)
        run_cli(self.db, "pause", "s")

    def get_round_ends(self):
        return [event["data"] for event in json.loads(run_cli(self.db, "history", "s", "--json"))["events"] if event["type"] == "goal/end"]


@pytest.fixture
def model(monkeypatch):
    with ScriptedModel() as model:
        for name, value in {**model.env, "GOAL_SIDECAR_BIN": BINARY}.items():
            monkeypatch.setenv(name, value)
        yield model


def for_each_framework(test, frameworks=(make_pydantic_ai_turn, make_openai_agents_turn, make_langchain_turn)):
    """Runs `test` for each framework, then asserts that the stored usage equals the billed usage."""

    @pytest.mark.parametrize("make_turn", frameworks)
    def run_test(make_turn, model, db):
        async def main():
            async with AsyncGoalSidecar(db=db) as goals:
                await asyncio.wait_for(test(Harness(make_turn, model, goals.session("s"), db)), 60)
                return (await goals.session("s").get()).usage

        usage = asyncio.run(main())
        assert model.billed_calls > 0
        assert (usage.tokens, usage.cached_input_tokens) == (
            model.billed_calls * (INPUT_TOKENS + OUTPUT_TOKENS),
            model.billed_calls * CACHED_TOKENS,
        )

    return run_test


@for_each_framework
async def test_adapter_continues_conversation_after_rejected_claim(harness):
    verdicts = iter([{"feedback": "One test fails."}, {"complete": True}])
    script = [claim_step(), text_step("All done."), tool_call_step("work", step="fix"), claim_step(), text_step("Fixed it.")]
    result = await harness.run(*script, verify=lambda goal: next(verdicts))
    assert (result.reason, result.rounds) == ("complete", 2)
    assert [end["summary"] for end in harness.get_round_ends()] == ["All done.", "Fixed it."]
    for text in ("Be brief.", "All done.", "One test fails.", "did fix"):
        assert text in harness.model.requests[-1]


def list_messages(request):
    """Returns the system prompt of a Chat Completions or Responses request, followed by its other messages."""
    if "messages" not in request:
        return [request["instructions"], *request["input"]]
    system_messages = list(itertools.takewhile(lambda message: message["role"] == "system", request["messages"]))
    return ["\n\n".join(message["content"] for message in system_messages), *request["messages"][len(system_messages) :]]


@for_each_framework
async def test_adapter_sends_context_in_every_request_with_stable_prefix(harness):
    question_step = tool_call_step("update_goal", action="ask", note="Which API?")
    script = [tool_call_step("work", step="one"), text_step("Half way."), question_step, text_step("Asked.")]
    result = await harness.run(*script, text_step("Hello."), claim_step(), text_step("Done."))
    assert (result.goal.blocked_reason.code, result.rounds) == ("needs-input", 2)
    requests = [json.loads(body) for body in harness.model.requests]
    system_prompt = list_messages(requests[0])[0]
    assert system_prompt.startswith("Be brief.")
    assert system_prompt.endswith(f"update_goal.\n\n{await harness.session.context()}")
    for previous, request in itertools.pairwise(requests):
        prefix = list_messages(previous)
        assert (request["tools"], list_messages(request)[: len(prefix)]) == (previous["tools"], prefix)

    await harness.session.tell("Use v2.")
    await harness.turn.human(harness.session, "Hello")
    assert (await harness.session.run(harness.turn)).reason == "complete"
    for body in harness.model.requests[4:]:
        assert "Use v2." in list_messages(json.loads(body))[0]


@for_each_framework
async def test_adapter_omits_context_if_goal_context_is_false(harness):
    harness.set_script(text_step("Hello."), claim_step(), text_step("Done."), goal_context=False)
    await harness.session.create("Ship it")
    await harness.turn.human(harness.session, "Hello")
    assert (await harness.session.run(harness.turn)).reason == "complete"
    assert not any("<goal>" in body for body in harness.model.requests)


@for_each_framework
async def test_adapter_retries_429_and_dropped_stream_in_same_round(harness):
    harness.set_script(error_step(429), tool_call_step("work", step="one"), disconnect_step(), claim_step(), text_step("Done."))
    await harness.session.create("Ship it")
    # retry_for limits the total backoff, so the second delay is shortened.
    result = await harness.session.run(harness.turn, retry_for=1.05)
    assert (result.reason, result.rounds) == ("complete", 1)
    assert harness.model.requests[1] == harness.model.requests[0]
    assert "did one" in harness.model.requests[-1]
    assert "Half a" not in harness.model.requests[-1]


@for_each_framework
async def test_adapter_does_not_block_goal_on_truncated_stream(harness):
    harness.set_script(disconnect_step(clean_close=True), claim_step(), text_step("Done."))
    await harness.session.create("Ship it")
    assert (await harness.session.run(harness.turn, retry_for=0.01)).reason == "complete"


@for_each_framework
async def test_adapter_blocks_goal_on_repeated_tool_calls(harness):
    script = [
        (tool_call_step("work", step="same"), tool_call_step("update_goal", action="pause", note=f"{n}"), text_step(f"Try {n}."))
        for n in range(9)
    ]
    result = await harness.run(*(step for round in script for step in round))
    assert (result.goal.blocked_reason.code, result.rounds) == ("no-progress", 4)


@for_each_framework
async def test_adapter_ends_only_round_at_step_limit(harness):
    result = await harness.run(*(tool_call_step("work", step=str(n)) for n in range(60)), claim_step(), text_step("Done."))
    assert (result.reason, result.rounds, harness.model.billed_calls) == ("complete", 2, 62)
    assert [end["outcome"] for end in harness.get_round_ends()] == ["done", "done"]


@for_each_framework
async def test_adapter_counts_new_tool_calls_as_progress(harness):
    result = await harness.run(*(tool_call_step("work", step=str(n)) for n in range(10)), claim_step(), text_step("Done."), max_steps=2)
    assert (result.reason, result.rounds) == ("complete", 6)


@for_each_framework
async def test_adapter_stops_turn_on_pause_during_stream(harness):
    assert (await harness.run(stall_step(harness.pause_once_streaming), claim_step(), text_step("Done."))).reason == "paused"
    assert (await harness.resume()).reason == "complete"
    assert [end["outcome"] for end in harness.get_round_ends()] == ["stopped", "done"]


@for_each_framework
async def test_adapter_keeps_history_valid_after_pause_or_error_in_tool(harness):
    script = [
        tool_call_step("work", step="one"),
        tool_call_step("work", step="pause"),
        tool_call_step("work", step="crash"),
        claim_step(),
        text_step("Done."),
    ]
    assert (await harness.run(*script)).reason == "paused"
    with pytest.raises(Exception, match="The tool broke"):
        await harness.resume()
    assert (await harness.session.get()).blocked_reason.code == "turn-failed"
    assert (await harness.resume()).reason == "complete"
    assert "did one" in harness.model.requests[-1]


@for_each_framework
async def test_adapter_charges_each_call_immediately_including_nested_agents(harness):
    script = [tool_call_step("delegate", input="Help"), text_step("Helped."), *[tool_call_step("work", step=str(n)) for n in range(20)]]
    result = await harness.run(*script, tokens=3 * (INPUT_TOKENS + OUTPUT_TOKENS))
    assert result.goal.blocked_reason.code == "token-budget"
    assert harness.model.billed_calls == 3


@for_each_framework
async def test_human_charges_turn_to_goal_it_creates(harness):
    harness.set_script(tool_call_step("create_goal", objective="Ship it"), text_step("I will."), claim_step(), text_step("Done."))
    assert await harness.turn.human(harness.session, "Keep at it, please", limits={"budget": {"tokens": 5000}}, drive=False) == "I will."
    assert (await harness.session.run(harness.turn)).reason == "disarmed"
    result = await harness.resume()
    assert (result.reason, result.goal.budget.tokens) == ("complete", 5000)
    assert "Keep at it, please" in harness.model.requests[-1]


@for_each_framework
async def test_serve_waits_for_human_turn_that_created_goal(harness):
    harness.set_script(tool_call_step("create_goal", objective="Ship it"), text_step("I will."), claim_step(), text_step("Done."))
    results, cancel = asyncio.Queue(), asyncio.Event()
    serve_task = asyncio.create_task(
        harness.session.serve(harness.turn, cancel=cancel, on_result=lambda result, error: results.put_nowait(result))
    )
    assert await harness.turn.human(harness.session, "Keep at it, please") == "I will."
    result = await results.get()
    cancel.set()
    await serve_task
    assert (result.reason, result.rounds) == ("complete", 1)
    assert "I will." in harness.model.requests[2]


@functools.partial(for_each_framework, frameworks=[make_langchain_turn])
async def test_langchain_raises_without_goal_tools_middleware(harness):
    harness.set_script(text_step("I have no such tool."), middleware=False)
    await harness.session.create("Ship it")
    with pytest.raises(TypeError, match="GoalTools"):
        await harness.session.run(harness.turn)


@functools.partial(for_each_framework, frameworks=[make_langchain_turn])
async def test_langchain_does_not_duplicate_history_with_checkpointer(harness):
    from langgraph.checkpoint.memory import InMemorySaver

    harness.set_script(
        tool_call_step("work", step="one"),
        tool_call_step("work", step="pause"),
        claim_step(),
        text_step("Done."),
        checkpointer=InMemorySaver(),
    )
    await harness.session.create("Ship it")
    assert (await harness.session.run(harness.turn)).reason == "paused"
    assert (await harness.resume()).reason == "complete"
    assert harness.model.requests[-1].count("did one") == 1


def test_core_package_imports_no_framework():
    program = "import sys; from goal_sidecar import *; import goal_sidecar._adapter; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], env=build_source_env(), text=True).split()
    assert "goal_sidecar._async" in modules
    assert not [name for name in modules if name.startswith(("pydantic", "agents", "openai", "langchain", "langgraph"))]
