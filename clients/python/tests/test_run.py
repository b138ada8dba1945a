import asyncio
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest
from support import BINARY, claim_completion, fail_if_called, run_cli, wait_for_driver, wait_until

from goal_sidecar import AsyncGoalSidecar, GoalSidecar, GoalSidecarError


def test_run_blocks_goal_after_rounds_without_progress(start_client):
    session = start_client().session("s")
    session.create("x")
    result = session.run(lambda round: {"tokens": 5, "progressed": False})
    assert (result.reason, result.goal.blocked_reason.code, result.rounds, result.goal.usage.tokens) == ("blocked", "no-progress", 3, 15)


def test_run_finishes_and_charges_completing_turn(start_client):
    session = start_client().session("s")
    session.create("x")
    result = session.run(lambda round: claim_completion(round) or {"tokens": 0 if round.signal.is_set() else 7})
    assert (result.reason, result.goal.usage.tokens) == ("complete", 7)


def test_round_has_context_and_bound_tools(start_client):
    client = start_client()
    session = client.session("s")
    assert session.context() == ""
    session.create("Ship it")
    rejections = []

    def turn(round):
        assert round.context == session.context()
        assert ("Ship it" in round.context, "Use v2." in round.context) == (True, round.number == 2)
        assert [tool.input_schema for tool in round.tools] == [tool.input_schema for tool in client.tools(for_round=True).tools]
        assert [tool.name for tool in round.tools] == ["get_goal", "update_goal"]
        if round.number == 1:
            session.tell("Use v2.")
        rejections.append(round.tools[1].call({"action": "complete"}).is_error)

    assert (session.run(turn).reason, rejections) == ("complete", [True, False])


def test_run_blocks_goal_on_turn_error(start_client):
    session = start_client().session("s")
    session.create("x")

    def turn(round):
        round.report(tokens=3)
        raise RuntimeError("429 \ud800" * 50_000)

    with pytest.raises(RuntimeError, match="429"):
        session.run(turn)
    goal = session.get()
    assert (goal.blocked_reason.code, goal.rounds_started, goal.usage.tokens) == ("turn-failed", 1, 3)
    assert goal.usage.elapsed_ms > 0
    assert session.run(fail_if_called).reason == "blocked"


def test_sync_run_rejects_async_turn_after_one_round(db):
    async def turn(round):
        pass

    with GoalSidecar(db, binary=BINARY) as goals:
        goals.session("s").create("x")
        with pytest.raises(TypeError, match="AsyncGoalSidecar"):
            goals.session("s").run(turn)
        assert goals.session("s").get().rounds_started == 1


@pytest.mark.parametrize(
    ("cause", "stop_reason", "run_reason"),
    [
        ("pause", "paused", "paused"),
        ("clear", "cleared", "no-goal"),
        ("takeover", "disarmed", "disarmed"),
        ("dead sidecar", "disarmed", "disarmed"),
        ("tokens", "exhausted", "blocked"),
        ("time", "exhausted", "blocked"),
        ("cancel", "cancelled", "cancelled"),
    ],
)
def test_signal_fires_with_stop_reason(start_client, db, cause, stop_reason, run_reason):
    goals, cancel, stop_reasons = start_client(), threading.Event(), []
    goals.session("s").create("x", budget={"tokens": 100})

    def turn(round):
        {
            "pause": lambda: run_cli(db, "pause", "s"),
            "clear": lambda: run_cli(db, "clear", "s"),
            "takeover": lambda: start_client().session("s").command("resume"),
            "dead sidecar": lambda: os.kill(goals.pid, signal.SIGKILL),
            "tokens": lambda: round.report(tokens=100),
            "time": lambda: run_cli(db, "edit", "s", "--time", "200ms"),
            "cancel": cancel.set,
        }[cause]()
        round.signal.wait(30)
        stop_reasons.append(round.signal.reason)
        raise RuntimeError("stopped")

    result = goals.session("s").run(turn, cancel=cancel)
    assert (stop_reasons, result.reason) == ([stop_reason], run_reason)
    assert cause != "cancel" or result.goal.phase == "paused"


def test_verified_goal_requires_verify_and_ignores_stale_verdict(start_client, db):
    session, prompts = start_client().session("s"), []
    session.create("x", completion="verified")
    with pytest.raises(GoalSidecarError, match="needs a verify"):
        session.run(fail_if_called)

    def turn(round):
        prompts.append(round.prompt)
        claim_completion(round)

    with pytest.raises(TypeError, match="verify must return"):
        session.run(turn, verify=lambda goal: "no")
    verdicts = [
        lambda: {"feedback": "Tests fail"},
        lambda: run_cli(db, "edit", "s", "Ship more") and {"complete": True},
        lambda: {"complete": True},
    ]
    assert session.run(turn, verify=lambda goal: goal.claim.evidence == "Done" and verdicts.pop(0)()).reason == "complete"
    assert ["Tests fail" in prompts[1], "Ship more" in prompts[2], len(prompts)] == [True, True, 3]


def test_run_waits_for_resume_after_pause_in_before_round(start_client, db):
    session, before_round_calls = start_client().session("s"), []
    session.create("x")

    def before_round(goal):
        before_round_calls.append(goal)
        if len(before_round_calls) == 1:
            run_cli(db, "pause", "s")

    with ThreadPoolExecutor() as executor:
        run_future = executor.submit(session.run, claim_completion, before_round=before_round, wait_for_resume=True)
        assert wait_for_driver(session, "paused").pid == os.getpid()
        with pytest.raises(TimeoutError):
            session.wait_until_armed(0.05)
        goal = session.get()
        assert (goal.phase, goal.rounds_started) == ("paused", 0)
        run_cli(db, "resume", "s")
        assert (run_future.result(30).reason, len(before_round_calls)) == ("complete", 2)


def test_run_does_not_resume_disarmed_goal(start_client):
    start_client().session("s").create("x")
    assert start_client().session("s").run(fail_if_called).reason == "disarmed"


def test_close_cancels_run_charges_turn_and_pauses_goal(start_client, db):
    goals = start_client()
    session = goals.session("s")
    session.create("x")
    in_turn = threading.Event()

    def turn(round):
        in_turn.set()
        assert round.signal.wait(30)
        return {"tokens": 100}

    with ThreadPoolExecutor() as executor:
        run_future = executor.submit(session.run, turn)
        assert in_turn.wait(30)
        with pytest.raises(GoalSidecarError, match="already in progress"):
            session.run(fail_if_called)
        goals.close()
        result = run_future.result(30)
    assert (result.reason, result.goal.phase, result.goal.usage.tokens) == ("cancelled", "paused", 100)


def test_run_starts_no_round_if_already_cancelled(start_client):
    session, cancel = start_client().session("s"), threading.Event()
    session.create("x")
    cancel.set()
    result = session.run(fail_if_called, cancel=cancel)
    assert (result.reason, result.goal.phase, result.goal.rounds_started) == ("cancelled", "paused", 0)


def test_run_ignores_turn_error_after_cancel(start_client):
    goals = start_client()
    for name in map(str, range(20)):
        cancel = threading.Event()
        goals.session(name).create("x")
        result = goals.session(name).run(lambda round, cancel=cancel: cancel.set() or 1 / 0, cancel=cancel)
        assert (result.reason, result.goal.phase, result.rounds) == ("cancelled", "paused", 1)


def test_sync_callbacks_run_on_calling_thread(db):
    callback_threads = []

    def record_thread(function):
        return lambda argument: callback_threads.append(threading.current_thread()) or function(argument)

    with GoalSidecar(db, binary=BINARY) as goals:
        goals.session("s").create("x", completion="verified")
        goals.session("s").run(
            record_thread(claim_completion), verify=record_thread(lambda goal: {"complete": True}), before_round=record_thread(str)
        )
    assert callback_threads == [threading.current_thread()] * 3


def test_verify_timeout_fires_signal_and_charges_late_verdict(start_client):
    session, stop_reasons = start_client().session("s"), []
    session.create("x", completion="verified", max_goal_rounds=1)

    def verify(goal, signal):
        signal.wait(30)
        stop_reasons.append(signal.reason)
        return {"complete": True, "output_tokens": 4}

    assert session.run(claim_completion, verify=verify, verify_timeout=0.05).goal.blocked_reason.code == "round-limit"
    wait_until(lambda: session.get().usage.tokens == 4)
    assert stop_reasons == ["timeout"]


def test_async_verifier_does_not_block_next_turn_after_timeout(db):
    async def main():
        second_turn = asyncio.Event()

        async def turn(round):
            if round.number == 1:
                update_tool = next(tool for tool in round.tools if tool.name == "update_goal")
                await update_tool.call(
                    {"goal_id": round.goal.id, "revision": round.goal.revision, "action": "complete", "evidence": "Done"}
                )
            else:
                second_turn.set()

        async with AsyncGoalSidecar(db, binary=BINARY) as goals:
            await goals.session("s").create("x", completion="verified", max_goal_rounds=2)
            return await goals.session("s").run(turn, verify=lambda goal: second_turn.wait(), verify_timeout=0.05)

    assert asyncio.run(asyncio.wait_for(main(), 30)).rounds == 2


@pytest.mark.parametrize("callback_name", ["turn", "before_round"])
def test_task_cancellation_cancels_callback_pauses_goal_and_propagates(db, callback_name):
    async def main():
        started, ended = asyncio.Event(), asyncio.Event()

        async def block_forever(argument):
            if callback_name == "turn":
                await argument.report(tokens=3)
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()

        async with AsyncGoalSidecar(db, binary=BINARY) as goals:
            await goals.session("s").create("x")
            run_task = asyncio.create_task(goals.session("s").run(**{"turn": fail_if_called, callback_name: block_forever}))
            await started.wait()
            run_task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await run_task
            await ended.wait()
            return await goals.session("s").get()

    goal = asyncio.run(asyncio.wait_for(main(), 30))
    assert (goal.phase, goal.usage.tokens) == ("paused", 3 if callback_name == "turn" else 0)


@pytest.mark.parametrize("has_on_result", [True, False])
def test_serve_reports_or_logs_failure_and_continues(start_client, db, log_records, has_on_result):
    session, results, cancel, error = start_client().session("s"), SimpleQueue(), threading.Event(), ValueError("broken")
    session.create("x")

    def turn(round):
        if round.number == 1:
            raise error
        claim_completion(round)

    on_result = (lambda result, error: results.put((result.reason, error))) if has_on_result else None
    with ThreadPoolExecutor() as executor:
        serve_future = executor.submit(session.serve, turn, on_result=on_result, cancel=cancel)
        try:
            if has_on_result:
                assert results.get(timeout=30) == ("blocked", error)
            else:
                assert "ValueError: broken" in log_records.get(timeout=30).getMessage()
            run_cli(db, "resume", "s")
            wait_for_driver(session, "complete")
            assert not has_on_result or results.get(timeout=30) == ("complete", None)
        finally:
            cancel.set()
        assert serve_future.result(30).reason == "cancelled"


def test_serve_ignores_other_calls_errors_and_watch_receives_only_changes(start_client):
    goals, signal_results = start_client(), []
    session = goals.session("s")
    session.create("x")
    watch = session.watch()

    def turn(round):
        session.pause(round.goal)
        signal_results.append(round.signal.wait(30))

    with ThreadPoolExecutor() as executor:
        serve_future = executor.submit(session.serve, turn)
        try:
            wait_for_driver(session, "paused")
            with pytest.raises(GoalSidecarError, match="limit"):
                session.create("x" * (9 << 20))
        finally:
            goals.close()
        assert (serve_future.result(30).reason, signal_results) == ("cancelled", [True])
    changes = list(iter(watch.next, None))
    assert [change.operation for change in changes if change.type == "changed"] == ["pause"]
    assert all(change.goal and change.seq for change in changes)


def test_system_exit_in_turn_charges_usage_and_pauses_goal(db):
    with GoalSidecar(db, binary=BINARY) as goals:
        goals.session("s").create("x")
        with pytest.raises(SystemExit):
            goals.session("s").run(lambda round: round.charge(tokens=7) or sys.exit())
        goal = goals.session("s").get()
    assert (goal.phase, goal.usage.tokens) == ("paused", 7)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="a task does not count its cancellations")
def test_cancelled_subtask_fails_turn_without_cancelling_run(db):
    async def turn(round):
        subagent = asyncio.create_task(asyncio.Event().wait())
        subagent.cancel()
        await subagent

    async def main():
        async with AsyncGoalSidecar(db, binary=BINARY) as goals:
            session = goals.session("s")
            await session.create("x")
            with pytest.raises(RuntimeError, match="had been cancelled"):
                await session.run(turn)
            return await session.get()

    assert asyncio.run(main()).blocked_reason.code == "turn-failed"
