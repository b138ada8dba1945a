// Checks the schemas of the model's tools against what the providers accept.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { frameworks, newProject } from './frameworks.mjs'
import { start } from './support.mjs'

async function getTools(t) {
  const goals = await start(t)
  const tools = [await goals.session('s').humanTools(), await goals.tools({ forRound: true })].flatMap(result => result.tools)
  assert.equal(tools.length, 5)
  return tools
}

test("tool schemas are unchanged by OpenAI's strict mode", async t => {
  const { toStrictJsonSchema } = await (await newProject(frameworks)).load('openai/lib/transform')
  for (const { inputSchema } of await getTools(t)) assert.deepEqual(toStrictJsonSchema(structuredClone(inputSchema)), inputSchema)
})

// Neither SDK has a validator, so this checks the JSON Schema subset that both providers document. Anthropic requires a closed object
// with no top-level union, and no bounds in strict mode. Gemini requires one type for each argument, and enums only of strings.
test("tool schemas satisfy Anthropic's and Gemini's rules", async t => {
  for (const { name, inputSchema } of await getTools(t)) {
    assert.match(name, /^[a-zA-Z_]\w{0,63}$/)
    const { properties, required, ...top } = inputSchema
    assert.deepEqual(top, { type: 'object', additionalProperties: false })
    assert.deepEqual(required.toSorted(), Object.keys(properties).sort())
    for (const [key, { type, description, enum: choices, ...others }] of Object.entries(properties)) {
      assert.match(key, /^[a-zA-Z_]\w{0,63}$/)
      assert.ok(['string', 'integer', 'number', 'boolean'].includes(type), key)
      // The round's prompt describes the note of each action.
      assert.ok(description || choices || key === 'note', key)
      assert.ok(!choices || (type === 'string' && choices.every(choice => typeof choice === 'string' && choice !== '')), key)
      assert.deepEqual(others, {})
    }
  }
})
