// `goal-sidecar mcp` under the official SDK's client, in each way that it selects a protocol revision.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { binary, command, newDb } from './support.mjs'

for (const [mode, expectedVersion] of [
  [{ pin: '2026-07-28' }, '2026-07-28'],
  ['auto', '2026-07-28'],
  ['legacy', '2025-11-25'],
]) {
  test(`mcp serves ${expectedVersion} to a client whose negotiation mode is ${JSON.stringify(mode)}`, async t => {
    const db = newDb()
    command(db, 'create', 's', 'Ship it')
    const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } })
    await client.connect(new StdioClientTransport({ command: binary, args: ['mcp', '--db', db, '--session', 's'] }))
    t.after(() => client.close())
    assert.deepEqual([client.getNegotiatedProtocolVersion(), client.getServerVersion().name], [expectedVersion, 'goal-sidecar'])
    assert.match(client.getInstructions(), /goal/)

    const { tools } = await client.listTools()
    assert.deepEqual(
      tools.map(tool => tool.name),
      ['get_goal', 'update_goal'],
    )
    assert.match((await client.callTool({ name: 'get_goal', arguments: {} })).content[0].text, /Ship it/)
    assert.equal((await client.callTool({ name: 'update_goal', arguments: { action: 'unknown' } })).isError, true)
    await assert.rejects(client.callTool({ name: 'create_goal', arguments: {} }), { code: -32602 })
  })
}
