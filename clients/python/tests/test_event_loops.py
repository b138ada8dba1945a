"""Tests the error for an event loop that lacks a feature that a link requires, as some loops do on Windows."""

from asyncio.selector_events import BaseSelectorEventLoop

import pytest
from support import BINARY

from goal_sidecar import AsyncGoalSidecar, SidecarConnectionError


def test_async_client_fails_to_spawn_on_selector_loop(tmp_path):
    async def start_client():
        async with AsyncGoalSidecar(db=tmp_path / "goals.db", binary=BINARY) as goals:
            await goals.session("s").get()

    # On Windows, asyncio.SelectorEventLoop is a trivial subclass of this class.
    loop = BaseSelectorEventLoop()
    try:
        with pytest.raises(SidecarConnectionError, match=r"cannot start a process.*ProactorEventLoop"):
            loop.run_until_complete(start_client())
    finally:
        loop.close()
