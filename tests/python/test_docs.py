"""Runs the examples in the docs, and checks the links."""

import os
import re
import subprocess
import sys

import pytest
from scripted_model import ScriptedModel, claim_step, text_step
from support import ROOT, build_source_env, copy_project

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def collect_examples(language):
    return [pytest.param(code, id=f"{page.stem}-{i}") for page in PAGES for i, code in enumerate(find_code_blocks(page, language))]


def run_command(*command, cwd):
    env = {**build_source_env(), "PATH": f"{ROOT / 'bin'}:{os.environ['PATH']}", "GOAL_SIDECAR_DB": str(cwd / "default.db")}
    process = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, timeout=300)
    assert process.returncode == 0, process.stdout
    return process.stdout


def assert_printed_output(code, output):
    """Asserts that `output` ends with the lines in the trailing comments of the print statements in `code`."""
    expected_lines = re.findall(r"(?:print|console\.log)\(.*\) +(?:#|//) (.*)", code)
    assert not expected_lines or output.splitlines()[-len(expected_lines) :] == expected_lines


@pytest.fixture
def project(tmp_path):
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/goal-sidecar").symlink_to(ROOT)
    return tmp_path


@pytest.mark.parametrize("code", collect_examples("python"))
def test_python_example_prints_documented_output(code, tmp_path, monkeypatch):
    with ScriptedModel([claim_step(), text_step("Done.")]) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        assert_printed_output(code, run_command(sys.executable, "-c", code, cwd=tmp_path))


@pytest.mark.parametrize("code", collect_examples("ts"))
def test_typescript_example_prints_documented_output(code, project):
    (project / "example.ts").write_text(code)
    run_command(ROOT / "node_modules/.bin/tsc", "--strict", "--target", "es2022", "--module", "nodenext", "example.ts", cwd=project)
    assert_printed_output(code, run_command("node", "example.js", cwd=project))


VSCODE_STUB = """
export const item = { show() {} }
export const registered = {}
export const commands = { registerCommand: (name, run) => (registered[name] = run) }
export const window = { createStatusBarItem: () => item, showInputBox: async () => 'Ship it', showInformationMessage() {} }
"""
VSCODE_DRIVER = """
import { execFileSync } from 'node:child_process'
import { setTimeout } from 'node:timers/promises'
import { GoalSidecar } from 'goal-sidecar'
import { item, registered } from 'vscode'
import { activate } from './extension.js'
const subscriptions = []
await activate({ subscriptions })
const waitForStatus = async (text) => {
  for (const deadline = Date.now() + 20000; item.text !== text; await setTimeout(10)) {
    if (Date.now() > deadline) throw new Error(`the status bar has ${item.text}`)
  }
}
await waitForStatus('No goal')
await registered['goal.command']()
await waitForStatus('Goal 0/256: no loop')
const harness = await GoalSidecar.spawn()
const session = harness.session('chat-1')
await session.command('resume')
await harness.call('goals.reportDriver', { session: 'chat-1', driver: { state: 'waiting', since: 1 } })
await waitForStatus('Goal 0/256: waiting')
execFileSync('goal-sidecar', ['block', 'chat-1', 'Which region?', '--code', 'needs-input'])
await waitForStatus('Goal 0/256: asking')
console.log(item.tooltip)
await harness.close()
for (const subscription of subscriptions) await subscription.dispose?.()
"""


@pytest.mark.parametrize("code", collect_examples("js"))
def test_vscode_example_updates_status_bar(code, project):
    (project / "extension.js").write_text(code)
    (project / "node_modules/vscode").mkdir()
    (project / "node_modules/vscode/package.json").write_text('{"type": "module", "main": "index.js"}')
    (project / "node_modules/vscode/index.js").write_text(VSCODE_STUB)
    assert run_command("node", "--input-type=module", "-e", VSCODE_DRIVER, cwd=project) == "Which region?\n"


def normalize_output(text):
    return re.sub(r"goal-[0-9a-f-]{36}|[0-9a-f]{64}|\d{13}|just now|\d+s ago *", "…", re.sub(r"(just now|\ds ago) +", r"\1", text))


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page, "console")], ids=lambda page: page.stem)
def test_console_example_prints_documented_output(page, tmp_path):
    for command, expected_output in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(find_code_blocks(page, "console")), re.M):
        assert normalize_output(run_command("bash", "-c", command, cwd=tmp_path)) == normalize_output(expected_output)


def strip_times(text):
    """Returns the words of each line, without times of day, durations, or the dash shown for a missing duration."""
    return [re.sub(r"\d\d:\d\d|[\d.]+m?s\b| - ", "", line).split() for line in text.splitlines()]


def test_demo_output_matches_readme(tmp_path):
    # The demo rebuilds bin/goal-sidecar, so it runs in a copy of the project.
    copy_project(tmp_path)
    output = run_command("go", "run", "./examples/demo", cwd=tmp_path)
    assert strip_times(output) == strip_times(find_code_blocks(ROOT / "README.md", "text")[0])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_doc_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text("utf-8", "replace"), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
