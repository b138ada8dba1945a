"""Tests that usage is stored exactly once, whenever the connection to the sidecar is lost."""

import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from urllib.parse import urlsplit

import pytest
from support import TOKEN, claim_completion, fail_if_called, wait_for_driver, wait_for_exit, wait_until

from goal_sidecar import SidecarConnectionError, _run


def kill_server(server):
    server.kill()
    server.wait()


@pytest.mark.parametrize("cancelled", [False, True])
def test_run_charges_round_across_server_restart(start_client, start_server, cancelled):
    server, url = start_server("ws://127.0.0.1:0")
    session, cancel, restarts = start_client(url, token=TOKEN).session("s"), threading.Event(), []
    session.create("x")

    def restart_after_failed_connect(stub_listener):
        with stub_listener:
            stub_listener.settimeout(30)
            stub_listener.accept()[0].close()
        start_server(url)

    def turn(round):
        round.charge(tokens=1)
        kill_server(server)
        assert round.signal.wait(30)
        round.charge(tokens=10, source="subagent")
        if cancelled:
            cancel.set()
        stub_listener = socket.create_server(("127.0.0.1", urlsplit(url).port))
        restarts.append(executor.submit(restart_after_failed_connect, stub_listener))
        return {"tokens": 100}

    with ThreadPoolExecutor() as executor:
        result = session.run(turn, cancel=cancel)
        restarts[0].result(30)
    assert (result.reason, result.rounds, result.goal.usage.tokens) == ("cancelled" if cancelled else "disarmed", 1, 111)


def test_run_resends_reply_that_sidecar_never_read(start_client, monkeypatch):
    goals = start_client()
    goals.session("s").create("x")
    pid, link = goals.pid, goals._connection.link
    send = link.send
    monkeypatch.setattr(link, "send", lambda message: send(message) or os.kill(pid, signal.SIGKILL))
    result = goals.session("s").run(lambda round: os.kill(pid, signal.SIGSTOP) or {"tokens": 100})
    assert (result.reason, result.goal.usage.tokens) == ("disarmed", 100)


def test_run_does_not_double_count_stored_reply(start_client):
    goals = start_client()
    session = goals.session("s")
    session.create("x")
    with ThreadPoolExecutor() as executor:
        run_future = executor.submit(session.run, lambda round: {"tokens": 100, "wait": {"ms": 60_000, "reason": "CI"}})
        wait_for_driver(session, "CI")
        os.kill(goals.pid, signal.SIGKILL)
        result = run_future.result(30)
    assert (result.reason, result.rounds, result.goal.usage.tokens) == ("disarmed", 1, 100)


def test_verdict_is_charged_but_not_applied_when_sidecar_exits(start_client):
    goals, stop_reasons = start_client(), []
    goals.session("s").create("x", completion="verified")

    def verify(goal, signal):
        os.kill(goals.pid, 9)
        signal.wait(30)
        stop_reasons.append(signal.reason)
        return {"complete": True, "tokens": 9}

    assert goals.session("s").run(claim_completion, verify=verify).reason == "disarmed"
    wait_until(lambda: goals.session("s").get().usage.tokens)
    goal = goals.session("s").get()
    assert (stop_reasons, goal.phase, goal.usage.tokens) == (["disarmed"], "active", 9)


def test_run_raises_after_reconnect_timeout(start_client, start_server, monkeypatch):
    monkeypatch.setattr(_run, "RECONNECT_TIMEOUT", 0.1)
    server, url = start_server("ws://127.0.0.1:0")
    session = start_client(url, token=TOKEN).session("s")
    session.create("x")
    with pytest.raises(SidecarConnectionError):
        session.run(lambda round: kill_server(server))


def can_connect(session):
    try:
        return session.get() is None
    except SidecarConnectionError:
        return False


def test_serve_reconnects_and_is_cancellable_while_disconnected(start_client, start_server, monkeypatch):
    monkeypatch.setattr(_run, "RECONNECT_TIMEOUT", 0)
    server, url = start_server("ws://127.0.0.1:0")
    session, cancel, results = start_client(url, token=TOKEN).session("s"), threading.Event(), SimpleQueue()
    with ThreadPoolExecutor() as executor:
        serve_future = executor.submit(
            session.serve, claim_completion, cancel=cancel, on_result=lambda result, error: results.put(result.reason)
        )
        try:
            wait_for_driver(session, "no-goal")
            port = urlsplit(url).port
            kill_server(server)
            with socket.create_server(("127.0.0.1", port)) as stub_listener:
                stub_listener.settimeout(30)
                stub_listener.accept()[0].close()
            server, _ = start_server(url)
            wait_until(lambda: can_connect(session))
            session.create("x")
            assert results.get(timeout=30) == "complete"
            kill_server(server)
        finally:
            cancel.set()
        assert serve_future.result(30).reason == "cancelled"


def run_one_round(session):
    rounds = []
    session.create("x", max_goal_rounds=1)
    session.run(rounds.append)
    assert session.run(fail_if_called).reason == "blocked"
    return rounds[0]


def test_late_charge_is_stored_after_sidecar_exits(start_client):
    goals = start_client()
    round = run_one_round(goals.session("s"))
    round.charge(tokens=1)
    pid = goals.pid
    os.kill(pid, signal.SIGKILL)
    wait_for_exit(pid)
    round.charge(tokens=2)
    assert goals.session("s").get().usage.tokens == 3


def test_late_charge_is_retried_and_close_waits_for_it(start_client, start_server):
    server, url = start_server("ws://127.0.0.1:0")
    goals = start_client(url, token=TOKEN)
    round = run_one_round(goals.session("s"))
    kill_server(server)
    round.charge(tokens=2)
    start_server(url)
    goals.close()
    assert start_client().session("s").get().usage.tokens == 2


def test_charge_after_close_is_logged(start_client, log_records):
    goals = start_client()
    round = run_one_round(goals.session("s"))
    goals.close()
    round.charge(tokens=2)
    assert "could not be stored" in log_records.get(timeout=30).getMessage()
