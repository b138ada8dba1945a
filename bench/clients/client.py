"""Times a Python client for the benchmark: client.py sync|async methods|overhead DB, with an objective on standard input."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from goal_sidecar import AsyncGoalSidecar, GoalSidecar

client_kind, mode, db = sys.argv[1:]
objective = sys.stdin.buffer.read().decode()
raw_command = [os.environ["GOAL_SIDECAR_BIN"], "--db", db + ".bare"]


def encode_request(method: str, params: dict[str, Any]) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"


class Worker:
    """One session's calls. Each returns a result or an awaitable, and the latest result is stored in `last_result`."""

    def __init__(self, goals: Any, name: str) -> None:
        self.goals, self.session, self.counter = goals, goals.session(name), itertools.count(1)
        self.name = name
        self.last_result: Any = None
        self.child = ""

    def fork(self) -> Any:
        self.child = f"child-{next(self.counter)}"
        return self.session.fork(self.child)

    def claim(self) -> Any:
        arguments = {"goal_id": self.last_result.id, "revision": self.last_result.revision, "action": "complete"}
        return self.session.call_tool("update_goal", arguments, human_turn=True)

    def end_round(self) -> Any:
        return self.session.end_round(
            self.last_result.goal.id, self.last_result.round, fingerprint=f"step {self.last_result.round}: {objective}"
        )

    def create(self) -> Any:
        return self.session.create(objective, max_goal_rounds=10**9)

    def build_steps(self, get_goal: Callable[[], Any]) -> dict[str, list[Callable[[], Any]]]:
        session = self.session
        return {
            "get": [session.get],
            "history": [session.history],
            "list": [self.goals.list],
            "tools": [self.goals.tools],
            "callTool": [lambda: session.call_tool("get_goal")],
            "command": [lambda: session.command("")],
            "watch, unwatch": [session.watch, lambda: self.last_result.close()],
            "reportDriver": [
                lambda: self.goals.call("goals.reportDriver", {"session": self.name, "driver": {"state": "idle", "since": 1}})
            ],
            "driver": [session.driver],
            "fork, delete": [self.fork, lambda: self.goals.session(self.child).delete()],
            "fork": [self.fork],
            "startRound": [session.start_round],
            "reportRound": [lambda: session.report_round(get_goal().id, 1, tokens=next(self.counter))],
            "charge": [lambda: session.charge(input_tokens=400, output_tokens=50)],
            "tell, startRound, endRound": [lambda: session.tell("Use staging"), session.start_round, self.end_round],
            "edit": [lambda: session.edit(self.last_result, f"{next(self.counter)}{objective}")],
            "pause, resume": [lambda: session.pause(self.last_result), lambda: session.resume(self.last_result)],
            "edit, claim, rejectClaim": [
                lambda: session.edit(self.last_result, completion="verified"),
                self.claim,
                lambda: session.reject_claim(self.last_result.goal),
            ],
            "disarm": [session.disarm],
            "complete, reopen": [
                lambda: session.complete(getattr(self.last_result, "goal", self.last_result)),
                lambda: session.command("reopen"),
            ],
            "clear, create": [lambda: session.clear(self.last_result), self.create],
        }


class RawWorker(Worker):
    """A minimal JSON-RPC client, used as the baseline for client overhead."""

    def __init__(self, call: Callable[[str, dict[str, Any]], Any]) -> None:
        self.call = call

    def create(self) -> Any:
        return self.call("goals.mutate", {"session": "s", "operation": "create", "objective": objective})

    def edit(self) -> Any:
        ref = {"id": self.last_result["id"], "revision": self.last_result["revision"]}
        return self.call("goals.mutate", {"session": "s", "operation": "edit", "ref": ref, "objective": f"{ref['revision']}{objective}"})

    def build_steps(self, get_goal: Callable[[], Any]) -> dict[str, list[Callable[[], Any]]]:
        return {"get": [lambda: self.call("goals.get", {"session": "s"})], "edit": [self.edit]}


def run_sync_loop(worker: Worker, name: str, seconds: float) -> int:
    goal = worker.last_result
    steps, call_count, deadline = worker.build_steps(lambda: goal)[name], 0, time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        for step in steps:
            worker.last_result = step()
            call_count += 1
    worker.last_result = worker.build_steps(lambda: goal)["get"][0]()
    return call_count


async def run_async_loop(worker: Worker, name: str, seconds: float) -> int:
    goal = worker.last_result
    steps, call_count, deadline = worker.build_steps(lambda: goal)[name], 0, time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        for step in steps:
            worker.last_result = await step()
            call_count += 1
    worker.last_result = await worker.build_steps(lambda: goal)["get"][0]()
    return call_count


async def measure_rate(workers: list[Worker], name: str, seconds: float) -> float:
    start_time = time.perf_counter()
    if client_kind == "async":
        call_count = sum(await asyncio.gather(*(run_async_loop(worker, name, seconds) for worker in workers)))
    else:
        with ThreadPoolExecutor(len(workers)) as executor:
            call_count = sum(executor.map(lambda worker: run_sync_loop(worker, name, seconds), workers))
    return call_count / (time.perf_counter() - start_time)


async def start_raw_client() -> Callable[[str, dict[str, Any]], Any]:
    if client_kind == "sync":
        child: Any = subprocess.Popen(raw_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

        def call(method: str, params: dict[str, Any]) -> Any:
            child.stdin.write(encode_request(method, params))
            child.stdin.flush()
            while "id" not in (message := json.loads(child.stdout.readline())):
                pass
            return message["result"]["goal"]

        return call
    child = await asyncio.create_subprocess_exec(*raw_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    async def async_call(method: str, params: dict[str, Any]) -> Any:
        child.stdin.write(encode_request(method, params))
        while "id" not in (message := json.loads(await child.stdout.readline())):
            pass
        return message["result"]["goal"]

    return async_call


async def maybe_await(value: Any) -> Any:
    return await value if isinstance(value, Awaitable) else value


async def start_worker(worker: Worker) -> Worker:
    worker.last_result = await maybe_await(worker.create())
    return worker


async def measure_run(session: Any) -> float:
    async def async_turn(_: Any) -> dict[str, bool]:
        return {"progressed": True}

    await maybe_await(session.create(objective, max_goal_rounds=200))
    start_time = time.perf_counter()
    result = await maybe_await(session.run(async_turn if client_kind == "async" else lambda _: {"progressed": True}))
    return 1e6 * (time.perf_counter() - start_time) / int(result.rounds)


async def main() -> None:
    goals = AsyncGoalSidecar(db) if client_kind == "async" else GoalSidecar(db)
    worker = await start_worker(Worker(goals, "s"))
    results = {}
    if mode == "methods":
        for name in worker.build_steps(lambda: None):
            results[name] = 1e6 / await measure_rate([worker], name, 0.15)
        results["run, for each round"] = await measure_run(goals.session("loop"))
    else:
        groups = {"bare ": [await start_worker(RawWorker(await start_raw_client()))], "": [worker]}
        groups["64 "] = [await start_worker(Worker(goals, f"worker-{i}")) for i in range(64)]
        for name, (label, workers) in itertools.product(["get", "edit"], groups.items()):
            await measure_rate(workers, name, 0.3)
            results[label + name] = await measure_rate(workers, name, 0.6)
    await maybe_await(goals.close())
    print(json.dumps(results), flush=True)
    os._exit(0)  # The raw client's child exits when its stdin closes.


asyncio.run(main())
