import json
import os
import subprocess
import sys

import pytest
from scripted_model import INPUT_TOKENS, OUTPUT_TOKENS, ScriptedModel, claim_step, text_step, tool_call_step
from support import ROOT, build_source_env, run_cli

EXAMPLES = {
    "vercel-ai": ["node", "--preserve-symlinks", str(ROOT / "examples/vercel-ai/goal-loop.ts")],
}


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "goals.db")


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_completes_after_pause_resume_and_rejected_claim(db, name):
    env = {**build_source_env(), "THINKING_SECONDS": "600"}
    with subprocess.Popen([*EXAMPLES[name], db], env=env, stdout=subprocess.PIPE, text=True) as example:
        try:
            assert example.stdout.readline() == "round 1\n"
            run_cli(db, "pause", "chat-1")
            run_cli(db, "resume", "chat-1")
            assert example.communicate(timeout=60)[0] == "round 2\nround 3\ncomplete after 3 rounds and 400 tokens\n"
        finally:
            example.kill()
    events = json.loads(run_cli(db, "history", "chat-1", "--json"))["events"]
    changes = [(e["actor"], e["data"]["operation"], *{"claim", "feedback"} & set(e)) for e in events if e["type"] == "goal/change"]
    assert changes[1:] == [
        ("user", "pause"),
        ("user", "resume"),
        ("model", "edit", "claim"),
        ("host", "edit", "feedback"),
        ("model", "edit", "claim"),
        ("host", "complete"),
    ]


@pytest.mark.parametrize("name", ["pydantic_ai", "openai_agents", "langchain"])
def test_python_example_completes_goal_in_ten_lines(name, db, tmp_path):
    program = ROOT / f"examples/python/{name}_loop.py"
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/plan.txt").write_text("We ship on Friday.")
    with ScriptedModel([tool_call_step("read_file", name="plan.txt"), claim_step(), text_step("Friday.")]) as model:
        output = subprocess.check_output(
            [sys.executable, program], cwd=tmp_path, env={**build_source_env(), **model.env}, text=True, timeout=120
        )
    assert output == "complete\n"
    assert "We ship on Friday." in model.requests[-1]
    assert json.loads(run_cli(db, "show", "chat-1", "--json"))["goal"]["usage"]["tokens"] == 3 * (INPUT_TOKENS + OUTPUT_TOKENS)
    lines_after_agent = program.read_text("utf-8").split("\nagent = ")[1].splitlines()[1:]
    assert len([line for line in lines_after_agent if line]) <= 10


NEOVIM_SCRIPT = """
package.path = vim.env.EXAMPLE .. '/?.lua;' .. package.path
require('goal').setup({ session = 's', db = vim.env.DB })
local function wait_for_status(text)
  local function get_status_line() return vim.api.nvim_eval_statusline("%{v:lua.require'goal'.status()}", {}).str end
  if not vim.wait(20000, function() return get_status_line() == text end) then
    io.stderr:write('the status line is ' .. get_status_line())
    vim.cmd('cquit')
  end
end
vim.cmd('Goal 发布 100%{1+1}')
wait_for_status('no loop 0/256: 发布 100%{1+1}')
local harness = vim.fn.jobstart({ 'goal-sidecar', '--db', vim.env.DB })
local function send_notification(method, params)
  params.session = 's'
  vim.fn.chansend(harness, { vim.fn.json_encode({ jsonrpc = '2.0', method = method, params = params }), '' })
end
send_notification('goals.command', { line = 'resume' })
for _, state in ipairs({ 'working', 'waiting' }) do
  send_notification('goals.reportDriver', { driver = { state = state, since = 1 } })
  wait_for_status(state .. ' 0/256: 发布 100%{1+1}')
end
vim.fn.system({ 'goal-sidecar', 'block', 's', 'Which region?', '--code', 'needs-input', '--db', vim.env.DB })
wait_for_status('asking 0/256: Which region?')
vim.fn.system({ 'goal-sidecar', 'resume', 's', '--db', vim.env.DB })
vim.fn.system({ 'goal-sidecar', 'pause', 's', '--db', vim.env.DB })
wait_for_status('paused 0/256: 发布 100%{1+1}')
vim.cmd('Goal clear')
wait_for_status('')
vim.cmd('quitall')
"""


def test_neovim_status_line_shows_cli_changes(db, tmp_path):
    (tmp_path / "check.lua").write_text(NEOVIM_SCRIPT, "utf-8")
    env = {**os.environ, "PATH": f"{ROOT / 'bin'}:{os.environ['PATH']}", "DB": db, "EXAMPLE": str(ROOT / "examples/neovim")}
    nvim = ["nvim", "--headless", "--clean", "-c", "luafile check.lua", "-c", "cquit"]
    subprocess.run(nvim, cwd=tmp_path, env={**env, "HOME": str(tmp_path)}, stdin=subprocess.DEVNULL, timeout=90, check=True)
    assert "user   cleared" in run_cli(db, "history", "s")
