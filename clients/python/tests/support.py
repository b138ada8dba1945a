"""Helpers for the Python client's tests and the end-to-end tests in tests/python."""

import os
import select
import shutil
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[3]
BINARY = str(ROOT / "bin/goal-sidecar")
SOURCE = ROOT / "clients/python/src"
TOKEN = "a/token+with=marks"


def run_cli(db, *args):
    """Runs goal-sidecar with `args` on `db`, and returns its standard output."""
    return subprocess.run([BINARY, *args, "--db", db], check=True, capture_output=True, text=True).stdout


def claim_completion(round):
    """A turn function that calls update_goal with action=complete."""
    update_tool = next(tool for tool in round.tools if tool.name == "update_goal")
    assert not update_tool.call(
        {"goal_id": round.goal.id, "revision": round.goal.revision, "action": "complete", "evidence": "Done"}
    ).is_error


def fail_if_called(round):
    raise AssertionError("a round was started")


def build_source_env():
    """Returns an environment in which a Python subprocess uses this checkout's client and binary."""
    return {**os.environ, "GOAL_SIDECAR_BIN": BINARY, "PYTHONPATH": str(SOURCE)}


def copy_project(destination):
    """Copies the project's files, without those that git ignores."""
    listing = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(None, listing.split("\0")):
        if (ROOT / name).exists():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, destination / name)


def wait_until(condition):
    """Polls `condition` and returns its first truthy result. Use it for states that have no notification."""
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition was not met within 30 seconds"
        time.sleep(0.01)
    return result


def wait_for_driver(session, reason):
    """Waits until the session's driver status has `reason`, and returns the status."""
    return wait_until(lambda: (status := session.driver()) and status.reason == reason and status)


def wait_for_exit(pid):
    """Waits for any process to exit. It need not be a child of this one."""
    try:
        process = os.pidfd_open(pid)
    except ProcessLookupError:
        return
    exited, _, _ = select.select([process], [], [], 30)
    os.close(process)
    assert exited, f"process {pid} is still running"
