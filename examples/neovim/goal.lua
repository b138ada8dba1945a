-- A :Goal command and a live status line, on Neovim's own LSP client (0.7 or later).
local M = {}

local client, session, goal, driver, timer

local function set_goal(view)
  goal = view ~= vim.NIL and view or nil
  vim.cmd('redrawstatus!')
end

local function send_request(method, params, on_result, on_error)
  local function handler(err, result)
    if err then
      return (on_error or vim.notify)(err.message, vim.log.levels.ERROR)
    end
    on_result(result)
  end
  params.session = session
  if vim.fn.has('nvim-0.11') == 1 then
    client:request(method, params, handler)
  else
    client.request(method, params, handler)
  end
end

-- Driver status changes have no notification, so poll for them while the goal is active.
local function poll_driver()
  if not (client and goal and goal.phase == 'active') then
    driver = nil
    return
  end
  send_request('goals.driver', {}, function(result)
    driver = result.driver ~= vim.NIL and result.driver or nil
    vim.cmd('redrawstatus!')
  end, function()
    driver = nil -- Suppress the error, which would repeat on every poll.
  end)
end

--- Use it as: set statusline+=%{v:lua.require'goal'.status()}
function M.status()
  if not goal then
    return ''
  end
  local state, text = goal.phase, goal.objective
  if goal.blockedReason and goal.blockedReason.code == 'needs-input' then
    state, text = 'asking', goal.blockedReason.message
  elseif goal.phase == 'active' then
    state = driver and driver.holds and driver.state or 'no loop'
  end
  text = vim.fn.strcharpart((text:gsub('[%c%z]+', ' ')), 0, 30)
  return ('%s %d/%d: %s'):format(state, goal.roundsStarted, goal.maxGoalRounds, text)
end

--- options.session is the harness's session id, and options.db is its database.
function M.setup(options)
  session = options.session
  local function on_change(_, change)
    set_goal(change.goal)
    poll_driver()
  end
  local start = vim.fn.has('nvim-0.11') == 1 and vim.lsp.start or vim.lsp.start_client
  start({
    name = 'goal-sidecar',
    cmd = { 'goal-sidecar', '--stdio', options.db and '--db=' .. options.db },
    handlers = { ['goal/changed'] = on_change, ['goal/status'] = on_change },
    on_init = function(lsp_client)
      client = lsp_client
      send_request('goals.watch', {}, function(snapshot)
        on_change(nil, snapshot)
      end)
      timer = vim.fn.timer_start(2000, poll_driver, { ['repeat'] = -1 })
    end,
    on_exit = vim.schedule_wrap(function()
      if timer then
        vim.fn.timer_stop(timer)
      end
      client, timer = nil, nil
      set_goal(nil)
    end),
  }, { attach = false })

  vim.api.nvim_create_user_command('Goal', function(command)
    if not vim.wait(5000, function() return client ~= nil end) then
      return vim.notify('goal-sidecar is not running', vim.log.levels.ERROR)
    end
    -- drive = false leaves the harness as the driver.
    send_request('goals.command', { line = command.args, drive = false }, function(result)
      vim.notify(result.text, result.isError and vim.log.levels.WARN or vim.log.levels.INFO)
    end)
  end, { nargs = '*' })
end

return M
