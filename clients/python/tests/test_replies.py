"""Tests which fields of a callback's return value the client reads, and how it validates them."""

import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from support import BINARY, claim_completion, run_cli

from goal_sidecar import AsyncGoalSidecar


class SdkResult:
    tokens = 4.2
    total_tokens = "secret"
    fingerprint = 7
    retry = SimpleNamespace(reason="secret")
    wait = threading.Event().wait

    @property
    def summary(self):
        raise RuntimeError("secret")


@pytest.mark.parametrize("return_value", [SdkResult(), {"tokens": 5, "next_page_token": "secret", "error": {}, "retry": {"count": 3}}])
def test_reply_includes_only_documented_fields_of_valid_type(start_client, db, return_value):
    session = start_client().session("s")
    session.create("x")
    goal = session.run(lambda round: return_value, retry_for=0).goal
    assert (goal.blocked_reason.code, goal.usage.tokens) == ("no-progress", 15)
    assert "secret" not in run_cli(db, "history", "s", "--json")


@pytest.mark.parametrize("invalid_fields", [{"tokens": "secret"}, {"tokens": -1}, {"tokens": float("nan")}, {"progressed": "secret"}])
def test_invalid_value_fails_turn_and_preserves_other_counters(start_client, db, invalid_fields):
    session = start_client().session("s")
    session.create("x")
    with pytest.raises(TypeError, match=next(iter(invalid_fields))):
        session.run(lambda round: {**invalid_fields, "cost_micros": 3})
    assert (session.get().blocked_reason.code, session.get().usage.cost_micros) == ("turn-failed", 3)
    assert "secret" not in run_cli(db, "history", "s", "--json")


def test_generator_return_value_fails_turn(start_client):
    session = start_client().session("s")
    session.create("x")
    with pytest.raises(TypeError, match="generator"):
        session.run(lambda round: (step for step in range(3)))


def test_numeric_wait_fails_turn_and_preserves_usage(start_client):
    session = start_client().session("s")
    session.create("x")
    with pytest.raises(TypeError, match="wait must be"):
        session.run(lambda round: {"input_tokens": 300, "output_tokens": 50, "wait": 30})
    assert session.get().usage.tokens == 350


def test_report_keeps_maximum_counter_and_earlier_progress(start_client):
    session = start_client().session("s")
    session.create("x", max_goal_rounds=4)
    goal = session.run(lambda round: round.report(tokens=9, progressed=True) or {"tokens": 2, "progressed": False}).goal
    assert (goal.blocked_reason.code, goal.usage.tokens) == ("round-limit", 36)


def test_reply_accepts_text_of_any_size(start_client):
    session, prompts, huge_text = start_client().session("s"), [], "\ud83d😀" * 1_000_000
    session.create("x", max_goal_rounds=4)

    def turn(round):
        prompts.append(round.prompt)
        return {"summary": f"head{huge_text}tail", "fingerprint": f"{huge_text[:200_000]}{round.number}{huge_text[:200_000]}"}

    assert session.run(turn).goal.blocked_reason.code == "round-limit"
    assert "head\ufffd😀" in prompts[1]
    assert "\ufffd😀tail" in prompts[1]


def test_verdict_accepts_bytes_or_none_as_feedback(start_client):
    session, prompts = start_client().session("s"), []
    session.create("x", completion="verified")
    verdicts = iter([{"feedback": b"head\xff" + b"\0" * (9 << 20) + b"tail"}, {"feedback": None}, {"block": "No CI", "cost_micros": 0.5}])
    goal = session.run(lambda round: prompts.append(round.prompt) or claim_completion(round), verify=lambda goal: next(verdicts)).goal
    assert (goal.blocked_reason.message, goal.usage.cost_micros, goal.rounds_started) == ("No CI", 1, 3)
    assert "head\ufffd" in prompts[1]
    assert "tail" in prompts[1]


def test_charge_is_thread_safe_and_rejects_invalid_arguments(start_client):
    session = start_client().session("s")
    session.create("x", max_goal_rounds=1)

    def turn(round):
        for invalid_charge in ({}, {"tokens": "1"}, {"tokens": -1}, {"tokens": 1, "output_tokens": 1}, {"tokens": 1, "source": 1}):
            with pytest.raises(TypeError):
                round.charge(**invalid_charge)
        with ThreadPoolExecutor(8) as executor:
            list(executor.map(lambda _: round.charge(tokens=0.5, source="é" * 1000), range(100)))

    assert session.run(turn).goal.usage.tokens == 100


def test_async_charge_counts_once_from_other_loop_or_in_flight(db):
    async def main():
        in_flight = []

        async def turn(round):
            await asyncio.to_thread(lambda: asyncio.run(round.charge(tokens=1000)))
            in_flight.extend(asyncio.create_task(round.charge(tokens=1, source="subagent")) for _ in range(600))

        async with AsyncGoalSidecar(db, binary=BINARY) as goals:
            await goals.session("s").create("x", max_goal_rounds=1)
            await goals.session("s").run(turn)
            await asyncio.gather(*in_flight)
        async with AsyncGoalSidecar(db, binary=BINARY) as goals:
            return await goals.session("s").get()

    assert asyncio.run(main()).usage.tokens == 1600


@pytest.mark.parametrize("cause", ["cancel", "kill", "timeout"])
def test_close_waits_for_usage_of_verifier_that_outlives_run(cause, tmp_path):
    db = tmp_path / "goals.db"

    async def main():
        cancel, run_finished = asyncio.Event(), asyncio.Event()

        async def claim_turn(round):
            arguments = {"goal_id": round.goal.id, "revision": round.goal.revision, "action": "complete"}
            await next(tool for tool in round.tools if tool.name == "update_goal").call(arguments)

        async def verify(goal):
            if cause == "cancel":
                cancel.set()
            if cause == "kill":
                os.kill(goals.pid, signal.SIGKILL)
            await run_finished.wait()
            return {"complete": True, "tokens": 700}

        async with AsyncGoalSidecar(db, binary=BINARY) as goals:
            session = goals.session("s")
            await session.create("x", completion="verified", max_goal_rounds=1)
            await session.run(claim_turn, verify=verify, cancel=cancel, verify_timeout=0.05 if cause == "timeout" else None)
            run_finished.set()
        async with AsyncGoalSidecar(db, binary=BINARY) as goals:
            return await goals.session("s").get()

    assert asyncio.run(main()).usage.tokens == 700
