import type { Code, ErrorData, GoalView } from './types.gen.js'

/** The base class of every error that this client throws. */
export class GoalSidecarError extends Error {
  override name = 'GoalSidecarError'
  /** The idempotency key of a failed write. A retry with this id applies the write at most once. */
  requestId: string | undefined
}

/** The sidecar rejected a call. Nothing was changed. */
export class GoalError extends GoalSidecarError {
  override name = 'GoalError'
  readonly code: Code
  /** The current view, on a conflict. */
  readonly goal: GoalView | null
  /** The sequence number of the corrupt event, for GOAL_LOG_CORRUPT. */
  readonly seq: number | undefined

  constructor(message: string, data: ErrorData) {
    super(message)
    this.code = data.code
    this.goal = data.goal ?? null
    this.seq = data.seq
  }
}

/** The request was malformed. `code` is the JSON-RPC error code, such as -32602 for invalid params. */
export class ProtocolError extends GoalSidecarError {
  override name = 'ProtocolError'

  constructor(
    message: string,
    readonly code: number,
  ) {
    super(message)
  }
}

/** The sidecar could not be started or reached, or it disconnected. */
export class ConnectionError extends GoalSidecarError {
  override name = 'ConnectionError'

  /** @param stderr The tail of the child's standard error. */
  constructor(
    message: string,
    readonly stderr = '',
  ) {
    super(stderr ? `${message}\n${stderr}` : message)
  }
}

export function hasErrorCode(error: unknown, ...codes: Code[]): error is GoalError {
  return error instanceof GoalError && codes.includes(error.code)
}

/** Rejects unknown options, so that a misspelled option is not silently replaced by its default. */
export function checkOptions(functionName: string, options: unknown, knownKeys: string[]): void {
  if (options === undefined) return
  const expected = `${functionName} takes an object with ${knownKeys.join(', ')}`
  if (typeof options !== 'object' || options === null)
    throw new TypeError(`${expected}; not ${options === null ? 'null' : `a ${typeof options}`}`)
  const unknown = Object.keys(options).find(key => !knownKeys.includes(key))
  if (unknown !== undefined) throw new TypeError(`${expected}; not ${unknown}`)
}
