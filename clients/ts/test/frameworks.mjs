// Creates projects with the layout of an npm install, using the frameworks that the examples install.
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { newDir, root } from './support.mjs'

process.env.OPENAI_AGENTS_DISABLE_TRACING = '1'

export const frameworks = {
  ai: 'examples/vercel-ai',
  '@ai-sdk/openai': 'examples/vercel-ai',
  '@ai-sdk/anthropic': 'examples/vercel-ai',
  '@ai-sdk/google': 'examples/vercel-ai',
  '@ai-sdk/amazon-bedrock': 'examples/vercel-ai',
  zod: 'examples/vercel-ai',
  '@openai/agents-extensions': 'examples/openai-agents',
  '@openai/agents': 'examples/openai-agents',
  openai: 'examples/openai-agents',
}

/** Creates a project with a copy of this package and links to `packages`. `load` imports a module from inside the project. */
export async function newProject(packages) {
  const dir = newDir()
  const packageDir = join(dir, 'node_modules/goal-sidecar')
  for (const path of ['package.json', 'clients/ts/dist']) cpSync(join(root, path), join(packageDir, path), { recursive: true })
  symlinkSync(join(root, 'bin'), join(packageDir, 'bin'))
  for (const [name, directory] of Object.entries(packages)) {
    const link = join(dir, 'node_modules', name)
    mkdirSync(dirname(link), { recursive: true })
    symlinkSync(join(root, directory, 'node_modules', name), link)
  }
  writeFileSync(join(dir, 'package.json'), '{"type": "module"}')
  writeFileSync(join(dir, 'load.js'), 'export const load = name => import(name)')
  const { load } = await import(pathToFileURL(join(dir, 'load.js')))
  return { dir, load }
}
