// These imports resolve to the versions in this directory's package.json.
export { Context } from '@deepseek-ai/cordis'
export { default as SessionStore } from '@deepseek-ai/dsh-session'
export { default as Jsonl } from '@deepseek-ai/dsh-session-persistence-jsonl'
