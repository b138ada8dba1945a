import json
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from types import SimpleNamespace

import pytest
from support import BINARY, ROOT, TOKEN, build_source_env, run_cli, wait_for_exit

from goal_sidecar import Budget, GoalError, GoalSidecar, GoalSidecarError, SidecarConnectionError

SCENARIOS = json.loads((ROOT / "clients/scenarios.json").read_text("utf-8"))


def to_snake_case(value):
    if isinstance(value, dict):
        return {to_snake_case(key): to_snake_case(item) if isinstance(item, dict) else item for key, item in value.items()}
    return re.sub("[A-Z]", lambda match: "_" + match[0].lower(), value)


def build_faulty_command(*args):
    return ["node", str(ROOT / "clients/faulty.mjs"), *map(str, args)]


def get_by_path(outcome, path):
    """Resolves a dotted path. A missing attribute raises, so a mistyped path cannot match an expected None."""
    value = outcome
    for key in filter(None, to_snake_case(path).split(".")):
        value = value[int(key)] if key.isdigit() else getattr(value, key)
    return value


def test_get_by_path_raises_on_unknown_attribute():
    outcome = SimpleNamespace(goal=None)
    assert get_by_path(outcome, "goal") is None
    for path in ("gaol", "goal.phase"):
        with pytest.raises(AttributeError):
            get_by_path(outcome, path)


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("transport", ["stdio", "unix", "ws"])
def test_client_passes_shared_scenario(start_client, start_server, transport, name):
    with tempfile.TemporaryDirectory() as socket_directory:
        address = {"unix": f"unix:{socket_directory}/s", "ws": "ws://127.0.0.1:0"}.get(transport)
        goals = start_client(start_server(address)[1], token=TOKEN) if address else start_client()
    session, first_goal = goals.session("s"), None
    for step in SCENARIOS[name]:
        goal = session.get()
        first_goal = first_goal or goal
        args = [{"$goal": goal, "$first": first_goal, "$id": goal and goal.id}.get(str(arg), arg) for arg in step.get("args", [])]
        try:
            outcome, expected_fields = (
                getattr(session, to_snake_case(step["call"]))(*args, **to_snake_case(step.get("options", {}))),
                step["expect"],
            )
        except GoalSidecarError as error:
            outcome, expected_fields = pickle.loads(pickle.dumps(error)), step["error"]
        for path, expected in expected_fields.items():
            assert get_by_path(outcome, path) == expected, (step, path)
    assert goals.session("large").create("é" * 100_000, budget=Budget(tokens=5)).objective == "é" * 100_000
    goals.close()
    with pytest.raises(SidecarConnectionError, match="closed"):
        session.get()


def test_client_reads_goal_written_by_other_clients(start_client, db):
    start_client().session("python").create("From Python 发布")
    script = f"""import {{ GoalSidecar }} from {json.dumps(str(ROOT / "clients/ts/dist/index.js"))}
        const goals = await GoalSidecar.spawn({{ db: process.argv[1] }})
        await goals.session('node').create((await goals.session('python').get()).objective + ', by way of Node')"""
    subprocess.run(["node", "--input-type=module", "-e", script, db], check=True)
    with GoalSidecar(db) as other:
        assert other.session("python").get().activation == "disarmed"
    assert start_client().session("node").get().objective == "From Python 发布, by way of Node"


def test_client_is_thread_safe(start_client):
    goals = start_client()
    goals.session("shared").create("x", max_goal_rounds=5000)

    def edit_and_start_rounds(worker_index):
        session = goals.session(str(worker_index))
        goal, rounds = session.create("x"), []
        for i in range(40):
            goal = session.edit(goal, f"{worker_index} {i}")
            assert goal.objective == f"{worker_index} {i}"
            rounds.append(goals.session("shared").start_round().round)
        return rounds

    with ThreadPoolExecutor(32) as executor:
        assert sorted(round for rounds in executor.map(edit_and_start_rounds, range(32), timeout=60) for round in rounds) == list(
            range(1, 1281)
        )
    assert len(list(goals.session("shared").events())) == 1281
    assert len(list(goals.sessions())) == 33
    assert len(goals.tools().tools) == 3


def test_listener_may_raise_or_call_client(start_client, log_records):
    goals, changes = start_client(), SimpleQueue()
    goals.on_change(lambda change: 1 / 0)
    goals.on_change(lambda change: changes.put((change.operation, goals.session(change.session).get().phase)))
    goals.session("s").create("x")
    assert changes.get(timeout=30) == ("create", "active")
    assert "ZeroDivisionError" in log_records.get(timeout=30).getMessage()


def test_watch_resubscribes_after_respawn(start_client, db):
    goals, changes = start_client(), SimpleQueue()
    all_sessions = goals.watch(lambda change: changes.put((change.session, change.goal and change.goal.phase)))
    goals.session("s").create("x")
    goals.session("cleared").create("x")
    assert {changes.get(timeout=30), changes.get(timeout=30)} == {("s", "active"), ("cleared", "active")}
    watch = goals.session("s").watch()
    os.kill(goals.pid, signal.SIGSTOP)
    run_cli(db, "pause", "s")
    run_cli(db, "clear", "cleared")
    os.kill(goals.pid, signal.SIGKILL)
    assert watch.next(30).goal.activation == "disarmed"
    assert watch.next(30).goal.phase == "paused"
    assert {changes.get(timeout=30), changes.get(timeout=30)} == {("s", "paused"), ("cleared", None)}
    all_sessions.close()
    run_cli(db, "clear", "s")
    assert watch.next(30).operation == "clear"
    with pytest.raises(TimeoutError):
        watch.next(0.01)
    goals.close()
    assert watch.next() is None


def test_watch_resubscribes_after_server_restart(start_client, start_server, db):
    server, url = start_server("ws://127.0.0.1:0")
    with pytest.raises(SidecarConnectionError, match="401"):
        start_client(url, token="wrong")
    session = start_client(url, token=TOKEN).session("s")
    session.create("x")
    watch = session.watch()
    server.terminate()
    server.wait()
    start_server(url)
    run_cli(db, "edit", "s", "While disconnected")
    while watch.goal.objective != "While disconnected":
        assert watch.next(30)
    assert session.start_round().reason == "disarmed"


@pytest.mark.parametrize("mode", ["lose-request", "lose-reply"])
def test_write_applies_exactly_once_when_child_exits(start_client, tmp_path, mode):
    session = start_client(command=build_faulty_command(mode, tmp_path, BINARY)).session("s")
    assert session.edit(session.create("x"), "CRASH").revision == 2
    assert len(session.history().events) == 2
    assert session.get().activation == "disarmed"


def test_read_fails_with_stderr_tail_and_next_call_respawns(start_client, tmp_path):
    goals = start_client(command=build_faulty_command("lose-request", tmp_path, BINARY))
    with pytest.raises(SidecarConnectionError, match=r"(?s)status 3.*last words$"):
        goals.session("CRASH").get()
    assert goals.session("CRASH").get() is None
    pid = goals.pid
    os.killpg(pid, signal.SIGKILL)
    wait_for_exit(pid)
    assert goals.session("s").create("x").revision == 1


def test_client_stops_respawning_in_crash_loop(start_client, tmp_path):
    session = start_client(command=build_faulty_command("always", tmp_path, BINARY)).session("s")
    for _ in range(20):
        with pytest.raises(SidecarConnectionError) as exc_info:
            session.create("CRASH")
        assert exc_info.value.request_id
    assert "5 times in a row" in str(exc_info.value)
    assert len((tmp_path / "starts").read_text()) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"db": BINARY}, "not a database"),
        ({"command": ["no-such-program"]}, "No such file"),
        ({"command": build_faulty_command("future")}, "protocol version 2"),
        ({"command": ["sh", "-c", "sleep 60"], "start_timeout": 0.05}, "did not respond"),
        ({"binary": "/absent", "env": {"PATH": "/some/bin"}}, r"(?s)/absent.*GOAL_SIDECAR_BIN.*bundled.*/some/bin"),
    ],
)
def test_startup_failure_reports_cause(start_client, options, message):
    with pytest.raises(SidecarConnectionError, match=message):
        start_client(**options)


@pytest.mark.parametrize("banner", ["Welcome\n", "Welcome", "One\r\nTwo é $ ", "42", "{}", '{"jsonrpc":'])
def test_client_skips_shell_banner_before_first_response(start_client, banner):
    goals = start_client(command=["sh", "-c", 'printf %s "$0"; exec "$@"', banner, BINARY], start_timeout=10)
    assert goals.session("s").create("x").objective == "x"


def test_request_id_is_unique_per_write_and_absent_for_reads_and_reports(start_client):
    goals = start_client()

    def get_request_id(method):
        with pytest.raises(GoalSidecarError) as exc_info:
            goals.call(method, {"unknown": True})
        return exc_info.value.request_id

    writes = ["goals.mutate", "goals.startRound", "goals.fork", "goals.callTool", "goals.command"]
    assert len({get_request_id(method) for method in writes} - {None}) == len(writes)
    assert [get_request_id("goals.get"), get_request_id("goals.reportRound")] == [None, None]


def test_close_kills_child_that_ignores_eof_and_sigterm(start_client):
    goals = start_client(command=build_faulty_command("stubborn"))
    pid = goals.pid
    goals.close()
    wait_for_exit(pid)


SYNC_HOST_SCRIPT = """
import sys, goal_sidecar
goals = goal_sidecar.GoalSidecar(sys.argv[1])
session = goals.session("s")
session.create("x")
"""
HOST_SCRIPTS = {
    "sync": SYNC_HOST_SCRIPT + "session.run(lambda round: print(goals.pid, flush=True) or round.signal.wait())",
    "asyncio": """
import asyncio, sys, goal_sidecar
async def main():
    async with goal_sidecar.AsyncGoalSidecar(sys.argv[1]) as goals:
        await goals.session("s").create("x")
        await goals.session("s").run(lambda round: print(goals.pid, flush=True) or round.signal.wait())
asyncio.run(main())
""",
    "asyncio, in a separate task": """
import asyncio, sys, goal_sidecar
async def main():
    async with goal_sidecar.AsyncGoalSidecar(sys.argv[1]) as goals:
        await goals.session("s").create("x")
        running = asyncio.create_task(goals.session("s").run(lambda round: print(goals.pid, flush=True) or round.signal.wait()))
        await asyncio.Event().wait()
asyncio.run(main())
""",
}


@pytest.mark.parametrize("variant", HOST_SCRIPTS)
@pytest.mark.parametrize(("signal_number", "phase"), [(signal.SIGINT, "paused"), (signal.SIGKILL, "active")])
def test_child_exits_when_host_process_group_is_signalled(db, variant, signal_number, phase):
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + HOST_SCRIPTS[variant]
    with subprocess.Popen(
        [sys.executable, "-c", script, db], env=build_source_env(), stdout=subprocess.PIPE, start_new_session=True
    ) as host:
        pid = int(host.stdout.readline())
        os.killpg(host.pid, signal_number)
        host.wait(30)
    wait_for_exit(pid)
    assert json.loads(run_cli(db, "show", "s", "--json"))["goal"]["phase"] == phase


def test_idle_client_allows_exit_and_fork_spawns_own_child(db):
    script = """
import os
session.watch(print)
if os.fork() == 0:
    os._exit(session.start_round().reason != "disarmed")
assert os.wait()[1] == 0 and session.get().activation == "armed"
print(goals.pid)
"""
    host = subprocess.run(
        [sys.executable, "-c", SYNC_HOST_SCRIPT + script, db], env=build_source_env(), capture_output=True, timeout=30, check=True
    )
    wait_for_exit(int(host.stdout))


def test_custom_loop_applies_same_rules_as_run(start_client):
    session = start_client().session("s")
    goal = session.create("x", completion="verified")
    assert session.start_round(will_end=True).round == 1
    session.report_round(goal.id, 1, tokens=5)
    session.report_round(goal.id, 1, attempt=2, tokens=3)
    for _ in range(2):
        charged = session.charge(input_tokens=9.5, cached_input_tokens=100, goal_id=goal.id, round=1, request_id="once")
    assert (charged.usage.tokens, charged.usage.cached_input_tokens) == (18, 100)
    waiting = session.end_round(goal.id, 1, attempt=2, tokens=4, summary="Pushed", wait={"ms": 60_000, "reason": "CI"})
    assert (waiting.usage.tokens, waiting.wait.reason) == (19, "CI")
    assert session.tell("CI is done \ud83d").feedback == "CI is done \ufffd"
    assert "Pushed" in session.start_round().prompt
    claim = {"goal_id": goal.id, "revision": session.get().revision, "action": "complete", "evidence": "Done"}
    assert "No \ufffd" in session.reject_claim(session.call_tool("update_goal", claim, round=2).goal, b"No \xff").feedback
    assert session.driver() is None
    assert start_client().session("no goal").charge(tokens=1) is None


@pytest.mark.parametrize(("drive", "activation"), [(None, "armed"), (False, "disarmed")])
def test_human_tools_apply_limits_and_drive(start_client, drive, activation):
    human_tools = start_client().session("s").human_tools(limits={"budget": {"cost_micros": 7}}, drive=drive)
    goal = next(tool for tool in human_tools.tools if tool.name == "create_goal").call({"objective": "x"}).goal
    assert (goal.activation, goal.budget.cost_micros) == (activation, 7)
    assert "goal" in human_tools.instructions


def test_oversized_message_fails_only_its_own_call(start_client):
    session = start_client().session("s")
    with pytest.raises(GoalError, match="limit"):
        session.create("x" * (9 << 20))
    assert session.get() is None


def test_client_remains_usable_after_keyboard_interrupt_during_call(db):
    script = """
import random, signal
random.seed(1)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for client_index in range(150):
    with goal_sidecar.GoalSidecar(sys.argv[1]) as goals:
        for _ in range(4):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0002, 0.001))
                while True:
                    goals.session("s").get()
            except KeyboardInterrupt:
                assert goals.session("s").get().objective == "x"
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", SYNC_HOST_SCRIPT + script, db], env=build_source_env(), timeout=60, check=True)


def test_run_charges_turn_on_keyboard_interrupt_after_return(db):
    def raise_interrupt(frame, event, _):
        if event == "call":
            raise KeyboardInterrupt

    def turn(round):
        sys.setprofile(raise_interrupt)
        return {"tokens": 7}

    with GoalSidecar(db, binary=BINARY) as goals:
        goals.session("s").create("x")
        with pytest.raises(KeyboardInterrupt):
            goals.session("s").run(turn)
        goal = goals.session("s").get()
    assert (goal.phase, goal.usage.tokens) == ("paused", 7)


def test_unclosed_async_client_closes_without_warnings_at_loop_shutdown(db):
    script = """
import asyncio, sys, goal_sidecar
session = goal_sidecar.AsyncGoalSidecar(sys.argv[1]).session("s")
asyncio.run(session.create("x"))
print(asyncio.run(session.get()).activation)
"""
    host = subprocess.run(
        [sys.executable, "-X", "dev", "-c", script, db], env=build_source_env(), capture_output=True, text=True, timeout=30
    )
    assert (host.stdout, host.stderr) == ("disarmed\n", "")
