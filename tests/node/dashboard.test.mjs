// `goal-sidecar dashboard` and `report --html`, in Chromium.
import assert from 'node:assert/strict'
import { execFileSync, spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { after, before, test } from 'node:test'
import { pathToFileURL } from 'node:url'
import { chromium } from 'playwright-core'
import { binary, command, newDb, newDir, root, spawnClient } from './support.mjs'

let browser
before(async () => {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium || command -v chromium-browser || command -v google-chrome'])
  browser = await chromium.launch({ executablePath: String(executablePath).trim(), args: ['--disable-quic'] })
})
after(() => browser.close())

async function startDashboard(t, db, { args = [], token = '' } = {}) {
  const env = { ...process.env, GOAL_SIDECAR_TOKEN: token }
  const server = spawn(binary, ['dashboard', '--json', '--db', db, ...args], { env, stdio: ['ignore', 'pipe', 'inherit'] })
  t.after(() => server.kill('SIGKILL'))
  let output = ''
  for await (const line of createInterface({ input: server.stdout })) {
    output += line
    if (line.endsWith('}')) break
  }
  return { server, url: new URL(JSON.parse(output).url) }
}

/** Opens `url`. The test fails on a script error, a policy violation, or a request to another origin. */
async function openPage(t, url, options) {
  const page = await browser.newPage(options)
  const problems = []
  page.on('pageerror', error => problems.push(error.message))
  page.on('console', message => /Content Security Policy/.test(message.text()) && problems.push(message.text()))
  page.on('request', request => new URL(request.url()).origin !== url.origin && problems.push(request.url()))
  t.after(async () => {
    await page.close()
    assert.deepEqual(problems, [])
  })
  await page.goto(url.href)
  return page
}

async function openGoal(t, db, session = 's') {
  const { url } = await startDashboard(t, db)
  return openPage(t, new URL(`/goal?${new URLSearchParams({ session })}${url.hash}`, url))
}

function createGoal(...args) {
  const db = newDb()
  command(db, 'create', 's', 'Ship it', ...args)
  return db
}

/** Returns a function that makes a call on session `s`, and returns its result. */
function connectHost(t, db) {
  const client = spawnClient(binary, '--db', db)
  t.after(() => client.kill())
  return async (method, params) => {
    const { result, error } = await client.call(`goals.${method}`, { session: 's', ...params })
    assert.equal(error, undefined)
    return result
  }
}

const blockGoal = (db, session, code, message) => command(db, 'block', session, message, '--code', code)
const getGoal = db => JSON.parse(command(db, 'show', 's', '--json')).goal
const waitForText = (page, selector, text) => page.locator(selector).filter({ hasText: text }).first().waitFor()
const clickButton = (page, name) => page.getByRole('button', { name, exact: true }).click()

test('the list puts first what needs a person, with totals, search and live updates', async t => {
  const db = createGoal()
  for (const session of ['asks', 'stuck', 'done']) command(db, 'create', session, `Objective of ${session}`)
  blockGoal(db, 'asks', 'needs-input', 'Which region?')
  blockGoal(db, 'stuck', 'no-progress', 'Idle')
  command(db, 'complete', 'done')
  const page = await openPage(t, (await startDashboard(t, db)).url)
  await waitForText(page, '.goal', 'Which region?')
  assert.equal(new URL(page.url()).hash, '', 'the token is removed from the address')
  assert.deepEqual(await page.locator('.goal b').allTextContents(), ['asks', 'stuck', 's', 'done'])
  assert.deepEqual(await page.locator('#totals b').allTextContents(), ['2', '1', '0', '1', '0', '0'])

  await connectHost(t, db)('charge', { tokens: 1500, costMicros: 2_500_000 })
  command(db, 'clear', 'stuck')
  await page.locator('.goal', { hasText: 'stuck' }).waitFor({ state: 'detached' })
  assert.deepEqual(await page.locator('#totals b').allTextContents(), ['1', '1', '0', '1', '1,500', '2.50'])

  await page.getByRole('searchbox').pressSequentially('DONE obj')
  await page.locator('.goal').nth(1).waitFor({ state: 'detached' })
  await page.keyboard.press('Tab')
  await page.keyboard.press('Enter')
  await waitForText(page, '#objective', 'Objective of done')
})

test('a question is answered by keyboard, and the page says how to start a loop', async t => {
  const db = createGoal()
  blockGoal(db, 's', 'needs-input', 'Which region?')
  const page = await openGoal(t, db)
  await waitForText(page, '.reason', 'Which region?')
  await page.keyboard.press('Tab')
  await page.keyboard.press('Tab')
  await page.keyboard.press('Tab')
  await page.keyboard.type('Europe\nand Asia')
  await page.keyboard.press('Tab')
  await page.keyboard.press('Enter')
  await waitForText(page, '#message', 'Noted')
  const { phase, feedback } = getGoal(db)
  assert.deepEqual([phase, feedback], ['active', 'Europe\nand Asia'])
  assert.match(await page.locator('#status').innerText(), /No loop is running.*goal-sidecar run s --db/s)
})

test('an answer continues a run that waits for input', async t => {
  const db = createGoal()
  const script = JSON.stringify({
    rounds: [
      [{ calls: 1 }, { goal: 'ask', note: 'Which region?' }],
      [{ calls: 1 }, { goal: 'complete', evidence: 'Done' }],
    ],
  })
  const args = ['run', 's', '--db', db, '--wait-for-input', '--', process.execPath, join(root, 'tests/node/agent.mjs'), script]
  const run = spawn(binary, args, { cwd: newDir(), stdio: 'ignore' })
  t.after(() => run.kill('SIGKILL'))
  const exit = once(run, 'exit')
  const page = await openGoal(t, db)
  await page.getByLabel('Your answer').fill('Europe')
  await clickButton(page, 'Answer')
  await waitForText(page, '.badge', 'Complete')
  assert.deepEqual(await exit, [0, null])
})

test('tell, pause, resume and a change of limits are stored as the user', async t => {
  const db = createGoal('--tokens', '1000')
  const page = await openGoal(t, db)
  await page.getByLabel('A message for the next round').fill('Use the v2 API')
  await clickButton(page, 'Tell')
  await waitForText(page, '#message', 'Noted')
  assert.equal(await page.getByLabel('A message for the next round').inputValue(), '')
  await waitForText(page, '#status .facts', 'Use the v2 API')
  await clickButton(page, 'Pause')
  await waitForText(page, '.badge', 'Paused')
  await clickButton(page, 'Resume')
  await waitForText(page, '.badge', 'Active')

  await page.getByText('Change limits').click()
  await page.locator('[name=cost]').fill('plenty')
  await clickButton(page, 'Save limits')
  await waitForText(page, '#message', 'Cost "plenty" is invalid')
  await page.locator('[name=cost]').fill('2.50')
  await page.locator('[name=time]').fill('90m')
  await clickButton(page, 'Save limits')
  await waitForText(page, '#meters', 'of 2.50')

  const { budget, feedback } = getGoal(db)
  assert.deepEqual([budget.tokens, budget.costMicros, budget.elapsedMs, feedback], [1000, 2_500_000, 5_400_000, 'Use the v2 API'])
  const { events } = JSON.parse(command(db, 'history', 's', '--json'))
  assert.deepEqual(
    events.map(({ actor, data }) => `${actor} ${data.operation}`),
    ['user create', 'user edit', 'user pause', 'user resume', 'user edit'],
  )
})

test('a claim that needs review is accepted', async t => {
  const db = createGoal('--completion', 'verified')
  blockGoal(db, 's', 'needs-review', 'check.sh was modified')
  const page = await openGoal(t, db)
  await clickButton(page, 'Accept the claim')
  await waitForText(page, '.reason', 'A user marked the goal complete')
  assert.equal(getGoal(db).phase, 'complete')
  assert.equal(await page.locator('#actions').count(), 0)
})

test('an answer to a question that has been replaced is rejected, and its text is kept', async t => {
  const db = createGoal()
  blockGoal(db, 's', 'needs-input', 'Keep the table?')
  const page = await openGoal(t, db)
  await page.getByLabel('Your answer').fill('Yes')
  command(db, 'resume', 's')
  blockGoal(db, 's', 'needs-input', 'Drop the table?')
  await waitForText(page, '.reason', 'Drop the table?')
  await clickButton(page, 'Answer')
  await waitForText(page, '#message', /Not applied.*user resumed.*user blocked \(needs-input\): Drop the table\?/s)
  assert.equal(getGoal(db).feedback, undefined)
  assert.equal(await page.getByLabel('Your answer').inputValue(), 'Yes')

  await page.getByLabel('Your answer').fill('No')
  await clickButton(page, 'Answer')
  await waitForText(page, '#message', 'Noted')
  assert.equal(getGoal(db).feedback, 'No')
})

test('an open round follows its transcript and its spend', async t => {
  const db = createGoal()
  const call = connectHost(t, db)
  const { id, revision } = getGoal(db)
  await call('mutate', { operation: 'resume', ref: { id, revision } })
  await call('startRound')
  const page = await openGoal(t, db)
  await page.locator('#round-1 > summary').click()
  await waitForText(page, '.transcript', 'No transcript')
  await call('appendTranscript', { entries: [{ kind: 'reply', text: 'First reply' }] })
  await waitForText(page, '.transcript', 'First reply')
  await call('charge', { tokens: 1234 })
  await call('appendTranscript', { entries: [{ kind: 'tool', title: 'make test' }] })
  await waitForText(page, '#round-1 > summary', '1,234')
  await waitForText(page, '.transcript', /First reply.*make test/)
  assert.equal(await page.getByRole('img', { name: 'Tokens 1,234, over time' }).count(), 1)
})

test('a page survives a restart of the server, and asks for a token that has changed', async t => {
  const db = createGoal()
  const first = await startDashboard(t, db, { token: 'first-token' })
  assert.equal(first.url.hash, '', 'a provided token is not printed')
  const page = await openPage(t, new URL('/goal?session=s', first.url))
  await page.getByLabel('Token').fill('first-token')
  await clickButton(page, 'Sign in')
  await page.getByLabel('A message for the next round').fill('A draft')
  const restartServer = async ({ server }, token) => {
    server.kill('SIGKILL')
    await once(server, 'exit')
    await waitForText(page, '#connection', 'not responding')
    return startDashboard(t, db, { token, args: ['--listen', first.url.host] })
  }

  const second = await restartServer(first, 'first-token')
  await connectHost(t, db)('charge', { tokens: 77 })
  await waitForText(page, '#meters', '77')
  assert.equal(await page.locator('#connection').innerText(), 'Live')
  assert.equal(await page.getByLabel('A message for the next round').inputValue(), 'A draft')

  const third = await restartServer(second, '')
  await waitForText(page, 'h1', 'Token required')
  await page.goto(third.url.href)
  await waitForText(page, '.goal', 'Ship it')
})

test('markup in every stored text stays text, and the page fits a phone', async t => {
  const markup = name => `<i class="injected">${name}"'&amp;`
  const [db, directory, session] = [newDb(), newDir(), `../${markup('session')}?#`]
  const script = {
    rounds: [
      [
        { message: markup('reply') },
        { tool: markup('denied'), kind: 'fetch', permission: true },
        { shell: `printf %s "$CONTENT" > "$FILE"; echo "$RESULT"` },
        { goal: 'complete', evidence: markup('evidence') },
      ],
      [{ goal: 'ask', note: markup('question') }],
    ],
  }
  const texts = { CONTENT: markup('content'), FILE: markup('file'), RESULT: markup('result'), OUTPUT: markup('output') }
  const verify = `echo "$OUTPUT"; exit 1 # ${markup('command')}`
  const agent = [process.execPath, join(root, 'tests/node/agent.mjs'), JSON.stringify(script)]
  const args = ['run', session, markup('objective'), '--db', db, '--verify', verify, '--', ...agent]
  assert.match(String(spawnSync(binary, args, { cwd: directory, env: { ...process.env, ...texts } }).stdout), /The agent asks/)

  const call = connectHost(t, db)
  const { goal } = await call('tell', { session, text: markup('feedback') })
  await call('startRound', { session })
  await call('charge', { session, tokens: 5, costMicros: 5, model: markup('model') })
  const wait = { ms: 60_000, reason: markup('wait') }
  await call('endRound', {
    session,
    goalId: goal.id,
    round: 3,
    outcome: 'done',
    elapsedMs: 1,
    summary: markup('summary'),
    reason: markup('reason'),
    wait,
  })
  command(db, 'pause', session, '--note', markup('pause'))

  const assertText = async (page, names) => {
    for (const name of names.split(' ')) await page.locator('body', { hasText: markup(name) }).waitFor()
    assert.equal(await page.locator('.injected').count(), 0)
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360)
  }
  const phone = { viewport: { width: 360, height: 700 } }
  const page = await openPage(t, (await startDashboard(t, db)).url, phone)
  await assertText(page, 'session objective pause')
  await page.locator('.goal').click()
  await page.locator('#round-1 > summary').click()
  const reportTexts = 'session objective pause evidence question command output file content model summary reason wait'
  await assertText(page, `${reportTexts} reply denied result`)

  const file = join(newDir(), 'report.html')
  writeFileSync(file, command(db, 'report', session, '--html'))
  await assertText(await openPage(t, pathToFileURL(file), phone), reportTexts)
})
