"""Checks what each framework adapter stores in a round's transcript."""

import json

from support import run_cli
from test_adapters import claim_step, for_each_framework, model, text_step, tool_call_step  # noqa: F401 (model is a fixture)


@for_each_framework
async def test_adapter_stores_transcript_only_on_request(harness):
    await harness.run(tool_call_step("update_goal", action="ask", note="Which API?"), text_step("Asked."))
    assert run_cli(harness.db, "transcript", "s").startswith("No transcript")
    await harness.session.tell("Use v2.")
    harness.set_script(tool_call_step("work", step="one"), claim_step(), text_step("Fixed it."), transcript=True)
    await harness.session.run(harness.turn)
    lines = [json.loads(line) for line in run_cli(harness.db, "transcript", "s", "--json").splitlines()]
    assert [(line["kind"], line.get("title")) for line in lines] == [
        ("prompt", None),
        ("tool", "work"),
        ("result", "work"),
        ("tool", "update_goal"),
        ("result", "update_goal"),
        ("reply", None),
    ]
    assert (json.loads(lines[1]["text"]), lines[2]["text"], lines[5]["text"]) == ({"step": "one"}, "did one", "Fixed it.")
