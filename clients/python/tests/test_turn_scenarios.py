"""Plays the turns that all three clients must encode alike. After the listed turns, the next one claims completion."""

import json
import re
from functools import reduce

import pytest
from support import BINARY, ROOT, claim_completion

from goal_sidecar import GoalSidecar

SCENARIO_TEXT = (ROOT / "clients/testdata/turn-scenarios.json").read_text("utf-8")
# The keys, and the paths that are expected, are converted to snake_case.
SCENARIO_TEXT = re.sub(r'"[\w.]+":', lambda key: re.sub(r"[A-Z]|\d+", lambda start: f"_{start[0].lower()}", key[0]), SCENARIO_TEXT)
SCENARIOS = json.loads(SCENARIO_TEXT.replace("{padding}", "x" * 700_000))


@pytest.fixture(scope="module")
def goals(tmp_path_factory):
    with GoalSidecar(db=tmp_path_factory.mktemp("turns") / "goals.db", binary=BINARY) as client:
        yield client


@pytest.mark.parametrize("name", SCENARIOS)
def test_run_passes_shared_turn_scenario(goals, name):
    scenario, session = SCENARIOS[name], goals.session(name)
    session.create("Ship it", budget=scenario.get("budget"), completion="verified")

    def turn(round):
        if round.number > len(scenario["turns"]):
            return claim_completion(round)
        step = scenario["turns"][round.number - 1]
        if "charge" in step:
            round.charge(**step["charge"])
        return step.get("result")

    goal = session.run(turn, verify=lambda _: {**scenario.get("verdict", {}), "complete": True}).goal
    assert {path: reduce(getattr, path.split("."), goal) for path in scenario["expect"]} == scenario["expect"]
