import asyncio
import functools
import inspect
import logging
import os
import subprocess
import threading
from logging.handlers import QueueHandler
from queue import SimpleQueue

import pytest
from support import BINARY, TOKEN

import goal_sidecar


class SyncProxy:
    """Wraps an asyncio client whose loop runs in another thread, so that tests can call it like the sync client."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not callable(member):
            return self._wrap(member)

        def call(*args, **kwargs):
            async def call_on_loop():
                result = member(*map(self._wrap_callback, args), **{key: self._wrap_callback(value) for key, value in kwargs.items()})
                if inspect.isasyncgen(result):
                    return [item async for item in result]
                return await result if inspect.isawaitable(result) else result

            return self._wrap(asyncio.run_coroutine_threadsafe(call_on_loop(), self._loop).result(60))

        return call

    def _wrap(self, value):
        if isinstance(value, list):
            return [self._wrap(item) for item in value]
        return SyncProxy(value, self._loop) if type(value).__name__.startswith("Async") else value

    def _wrap_callback(self, value):
        if not callable(value):
            return value

        @functools.wraps(value)
        def call_in_thread(*args, **kwargs):
            return asyncio.to_thread(value, *map(self._wrap, args), **{key: self._wrap(item) for key, item in kwargs.items()})

        return call_in_thread


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "goals.db")


@pytest.fixture(params=["sync", "asyncio"])
def start_client(request, db, monkeypatch):
    """Returns a function that spawns a client, or connects one if `url` is set."""
    monkeypatch.setenv("GOAL_SIDECAR_BIN", BINARY)
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    clients = []

    def create_client(url=None, **options):
        client_class = goal_sidecar.GoalSidecar if request.param == "sync" else goal_sidecar.AsyncGoalSidecar
        client = client_class.connect(url, **options) if url else client_class(**{"db": db, **options})
        clients.append(client if request.param == "sync" else SyncProxy(client, loop).__aenter__())
        return clients[-1]

    async def cancel_tasks():
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    yield create_client
    for client in clients:
        client.close()
    asyncio.run_coroutine_threadsafe(cancel_tasks(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def log_records():
    """A queue of the records that the client logs."""
    records = SimpleQueue()
    handler = QueueHandler(records)
    logging.getLogger("goal_sidecar").addHandler(handler)
    yield records
    logging.getLogger("goal_sidecar").removeHandler(handler)


@pytest.fixture
def start_server(db):
    servers = []

    def spawn_server(address):
        env = {**os.environ, "GOAL_SIDECAR_TOKEN": TOKEN}
        servers.append(subprocess.Popen([BINARY, "--db", db, "--listen", address], env=env, stdout=subprocess.PIPE, text=True))
        return servers[-1], servers[-1].stdout.readline().split()[-1]

    yield spawn_server
    for server in servers:
        server.kill()
        server.communicate()
