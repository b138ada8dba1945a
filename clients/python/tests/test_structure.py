"""Checks the package structure: no import cycles, and one wrapper for both clients."""

import ast
import inspect
import os
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter

import pytest
from support import SOURCE

from goal_sidecar import AsyncGoalSidecar, AsyncSession, GoalSidecar, Session


def find_sibling_imports(path):
    """Yields the modules of the package that a file imports, even inside a function or only for type checking."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("goal_sidecar") for alias in node.names), f"{path}: use a relative import"
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            assert not node.module.startswith("goal_sidecar"), f"{path}: use a relative import"
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield alias.name if path.with_stem(alias.name).exists() else "__init__"


def sort_by_imports(package):
    """Returns the modules in topological order. Raises CycleError, which names the modules, on an import cycle."""
    graph = {path.stem: set(find_sibling_imports(path)) for path in package.glob("*.py")}
    return list(TopologicalSorter(graph).static_order())


def test_package_has_no_import_cycles():
    order = sort_by_imports(SOURCE / "goal_sidecar")
    assert order.index("_watches") < order.index("_connection")


def test_sort_by_imports_detects_type_checking_cycle(tmp_path):
    (tmp_path / "a.py").write_text("from . import b")
    (tmp_path / "b.py").write_text("if TYPE_CHECKING:\n    from .a import A")
    with pytest.raises(CycleError):
        sort_by_imports(tmp_path)


@pytest.mark.parametrize(("sync_class", "async_class"), [(Session, AsyncSession), (GoalSidecar, AsyncGoalSidecar)])
def test_every_async_method_has_sync_equivalent(sync_class, async_class):
    methods = {name: method for name, method in inspect.getmembers(async_class, inspect.iscoroutinefunction) if name[0] != "_"}
    assert methods
    for name, method in methods.items():
        sync_method = getattr(sync_class, name)
        assert not inspect.iscoroutinefunction(sync_method), f"{name} needs @wrapper"
        assert inspect.signature(sync_method).parameters.keys() == inspect.signature(method).parameters.keys()


TYPED_PROGRAM = """
from typing_extensions import assert_type
from goal_sidecar import AsyncGoalSidecar, GoalSidecar, GoalView, Round, RoundUsage, Session
from goal_sidecar.types import ListResult

async def main() -> None:
    assert_type(GoalSidecar().list(), ListResult)
    assert_type(GoalSidecar().session("s").create("x"), GoalView)
    assert_type(await AsyncGoalSidecar().list(), ListResult)
    assert_type(await AsyncGoalSidecar().session("s").create("x"), GoalView)
    # In strict mode, an ignore that hides no error is an error.
    GoalSidecar().session("s").create("x", max_rounds=1)  # type: ignore[call-arg]
    await AsyncGoalSidecar().session("s").create(1)  # type: ignore[arg-type]

def check_keys(session: Session, round: Round, goal: GoalView) -> RoundUsage:
    session.create("x", budget={"cost_micros": 1})
    session.create("x", budget={"cost_micro": 1})  # type: ignore[arg-type]
    session.edit(goal, budget=goal.budget)
    session.command("x", limits={"budget": {"tokens": 1}, "max_goal_rounds": 1})
    session.command("x", limits={"max_rounds": 1})  # type: ignore[arg-type]
    session.command("x", limits={"budget": {"token": 1}})  # type: ignore[arg-type]
    session.end_round(goal.id, 1, wait={"seconds": 1})  # type: ignore[arg-type]
    session.charge(model="m", cache_write_1h_tokens=1, round=1)
    round.charge(cache_writes=1)  # type: ignore[call-arg]
    session.run(lambda round: None, verify=lambda goal: {"complete": True, "model": "m"})
    session.run(lambda round: None, verify=lambda goal: {"completed": True})  # type: ignore[typeddict-unknown-key]
    return {"model": "m", "sumary": "x"}  # type: ignore[typeddict-unknown-key]
"""


def test_mypy_checks_results_and_option_keys_in_each_client(tmp_path):
    mypy = [sys.executable, "-m", "mypy", "--strict", "-c", TYPED_PROGRAM]
    subprocess.run(mypy, cwd=tmp_path, env={**os.environ, "MYPYPATH": str(SOURCE)}, check=True)
