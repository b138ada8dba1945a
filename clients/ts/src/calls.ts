import type { CallOptions, Connection } from './connection.js'
import { checkOptions } from './errors.js'
import { parseSpend, type Spend, spendKeys } from './spend.js'
import { sanitizeFingerprint, sanitizeText } from './text.js'
import type {
  AppendTranscriptParams,
  BlockedReason,
  CallToolParams,
  ChargeParams,
  CommandParams,
  DeleteParams,
  DriverStatus,
  EndRoundParams,
  ForkParams,
  GoalResult,
  GoalView,
  HistoryEvent,
  HistoryParams,
  HistoryResult,
  MutateParams,
  MutateResult,
  Operation,
  Ref,
  RejectClaimParams,
  ReportRoundParams,
  RoundRefusal,
  StartRoundParams,
  TellParams,
  TextResult,
  Tool,
  TranscriptMessage,
} from './types.gen.js'
import type { Listener, Watch } from './watch.js'

type Options<Params, Omitted extends keyof Params = never> = Omit<Params, 'session' | Omitted> & CallOptions

export type WriteOptions = Pick<MutateParams, 'actor' | 'note' | 'requestId'> & CallOptions
export type ResumeOptions = WriteOptions & Pick<MutateParams, 'drive'>
export type CreateOptions = ResumeOptions & Pick<MutateParams, 'maxGoalRounds' | 'budget' | 'completion'> & { objective: string }
export type EditOptions = WriteOptions & Pick<MutateParams, 'objective' | 'maxGoalRounds' | 'budget' | 'completion' | 'feedback'>
export type ChargeOptions = Spend & Pick<ChargeParams, 'goalId' | 'round' | 'requestId'> & CallOptions

export interface BoundTool extends Tool {
  call(args: unknown): Promise<TextResult>
}

/** The model's tools for a turn started by a user message. */
export interface HumanTools {
  tools: BoundTool[]
  /** Text about the tools, for the system prompt. */
  instructions: string
}

export type RoundStart =
  | (GoalResult & { admitted: true; round: number; prompt: string; context: string; goal: GoalView })
  | (GoalResult & { admitted: false; reason: RoundRefusal })

/** The protocol's methods on one session, with one wrapper for each. */
export class SessionCalls {
  readonly #connection: Connection

  /** @internal */
  constructor(
    connection: Connection,
    readonly id: string,
  ) {
    // Without this, a watch on an undefined id would be a watch on every session.
    if (typeof id !== 'string') throw new TypeError('a session id must be a string')
    this.#connection = connection
  }

  async get({ signal }: CallOptions = {}): Promise<GoalView | null> {
    return (await this.#connection.call('goals.get', { session: this.id }, signal)).goal
  }

  /** Returns a cache-stable statement of the goal for a system prompt, or '' if there is no unfinished goal. */
  async context({ signal }: CallOptions = {}): Promise<string> {
    return (await this.#connection.call('goals.context', { session: this.id }, signal)).text
  }

  /** Applies any operation, and returns the full result. */
  mutate({ signal, ref, ...params }: Options<MutateParams>): Promise<MutateResult> {
    return this.#connection.call('goals.mutate', { ...params, session: this.id, ref: toRef(ref) }, signal)
  }

  async #applyOperation(operation: Operation, params: Options<MutateParams, 'operation'>): Promise<GoalView> {
    return (await this.mutate({ ...params, operation })).goal as GoalView
  }

  create(options: CreateOptions | string): Promise<GoalView> {
    return this.#applyOperation('create', typeof options === 'string' ? { objective: options } : options)
  }

  edit(ref: Ref, options: EditOptions): Promise<GoalView> {
    return this.#applyOperation('edit', { ...options, ref })
  }

  pause(ref: Ref, options?: WriteOptions): Promise<GoalView> {
    return this.#applyOperation('pause', { ...options, ref })
  }

  resume(ref: Ref, options?: ResumeOptions): Promise<GoalView> {
    return this.#applyOperation('resume', { ...options, ref })
  }

  complete(ref: Ref, options?: WriteOptions): Promise<GoalView> {
    return this.#applyOperation('complete', { ...options, ref })
  }

  block(ref: Ref, reason: BlockedReason, options?: WriteOptions): Promise<GoalView> {
    return this.#applyOperation('block', { ...options, ref, reason })
  }

  /** Returns the tombstone's ref. */
  async clear(ref: Ref, options?: WriteOptions): Promise<Ref> {
    return (await this.mutate({ ...options, operation: 'clear', ref })).ref
  }

  /** Atomically checks and counts the next round. Run a turn only if it is admitted. */
  startRound({ signal, ref, ...params }: Options<StartRoundParams> = {}): Promise<RoundStart> {
    return this.#connection.call('goals.startRound', { ...params, session: this.id, ref: toRef(ref) }, signal) as Promise<RoundStart>
  }

  /** Reports one round's running totals. */
  async reportRound({ signal, ...params }: Options<ReportRoundParams>): Promise<GoalView> {
    return (await this.#connection.call('goals.reportRound', { ...params, session: this.id }, signal)).goal as GoalView
  }

  /** Adds usage exactly once, in or between rounds. By default it applies to the current goal and round. */
  async charge(options: ChargeOptions): Promise<GoalView | null> {
    checkOptions('charge', options, [...spendKeys, 'goalId', 'round', 'requestId', 'signal'])
    const spend = parseSpend(options)
    const { goalId, round, requestId, signal } = options
    return (await this.#connection.call('goals.charge', { ...spend, session: this.id, goalId, round, requestId }, signal)).goal
  }

  /** Adds entries to a round's transcript. By default it applies to the current goal's latest round. */
  async appendTranscript(entries: TranscriptMessage[], options: Options<AppendTranscriptParams, 'entries'> = {}): Promise<void> {
    const { signal, ...params } = options
    const sanitized = entries.map(entry => ({
      ...entry,
      title: sanitizeText(entry.title) ?? entry.title,
      text: sanitizeText(entry.text) ?? entry.text,
    }))
    await this.#connection.call('goals.appendTranscript', { ...params, session: this.id, entries: sanitized }, signal)
  }

  /** Stores the outcome of a round in a custom loop. Start such a round with `willEnd`. */
  async endRound({ signal, ...params }: Options<EndRoundParams>): Promise<GoalView | null> {
    const { reason, summary, fingerprint, wait } = params
    const texts = {
      reason: sanitizeText(reason),
      summary: sanitizeText(summary),
      fingerprint: typeof fingerprint === 'string' ? await sanitizeFingerprint(fingerprint) : fingerprint,
      wait: wait && { ...wait, reason: sanitizeText(wait.reason) },
    }
    return (await this.#connection.call('goals.endRound', { ...params, ...texts, session: this.id }, signal)).goal
  }

  /** Rejects the model's claim, and passes the feedback to the next round. */
  async rejectClaim(ref: Ref, { signal, feedback, ...options }: Options<RejectClaimParams, 'ref'> = {}): Promise<GoalView> {
    const params = { ...options, session: this.id, ref: toRef(ref) as Ref, feedback: sanitizeText(feedback) ?? feedback }
    return (await this.#connection.call('goals.rejectClaim', params, signal)).goal as GoalView
  }

  /** Adds user feedback to the next round. It also ends a wait, and resumes a goal blocked on a question. */
  async tell(text: string, { signal, ...params }: Options<TellParams, 'text'> = {}): Promise<GoalView> {
    return (await this.#connection.call('goals.tell', { ...params, session: this.id, text: sanitizeText(text) ?? text }, signal))
      .goal as GoalView
  }

  /** Returns the status of the session's loop, in any process, or null if none is running. */
  async driver({ signal }: CallOptions = {}): Promise<DriverStatus | null> {
    return (await this.#connection.call('goals.driver', { session: this.id }, signal)).driver
  }

  /** Stops driving the goal. Call it when you reopen a session. */
  async disarm({ signal }: CallOptions = {}): Promise<GoalView | null> {
    return (await this.#connection.call('goals.disarm', { session: this.id }, signal)).goal
  }

  /** Copies the history into a new session, and returns that session's goal. */
  async fork(child: string, { signal, ...params }: Options<ForkParams, 'child'> = {}): Promise<GoalView | null> {
    return (await this.#connection.call('goals.fork', { ...params, session: this.id, child }, signal)).goal
  }

  /** Permanently removes the session's events, and returns the forks that retain a copy. */
  async delete({ signal, ...params }: Options<DeleteParams> = {}): Promise<string[]> {
    return (await this.#connection.call('goals.delete', { ...params, session: this.id }, signal)).forks
  }

  /** Reads one page of events. */
  history({ signal, ...params }: Options<HistoryParams> = {}): Promise<HistoryResult> {
    return this.#connection.call('goals.history', { ...params, session: this.id }, signal)
  }

  /** Iterates over all events, with automatic pagination. */
  async *events(options: Options<HistoryParams, 'limit'> = {}): AsyncGenerator<HistoryEvent> {
    let after: number | null = options.after ?? 0
    while (after !== null) {
      const page: HistoryResult = await this.history({ ...options, after, limit: 1000 })
      yield* page.events
      after = page.next
    }
  }

  /** Runs one of the model's tools. A rejected tool call returns a result with `isError`, for the model to read. */
  callTool(name: string, args: unknown, { signal, ...params }: Options<CallToolParams, 'name' | 'arguments'> = {}): Promise<TextResult> {
    return this.#connection.call('goals.callTool', { ...params, session: this.id, name, arguments: args }, signal)
  }

  /** Binds the model's tools for a turn started by a user message. With `drive: false` they can store a goal, but not arm one. */
  async humanTools(options: Pick<CallToolParams, 'limits' | 'drive'> & CallOptions = {}): Promise<HumanTools> {
    checkOptions('humanTools', options, ['limits', 'drive', 'signal'])
    const { limits, drive, signal } = options
    const { tools, instructions } = await this.#connection.call('goals.tools', {}, signal)
    const bindTool = (tool: Tool): BoundTool => ({
      ...tool,
      call: args => this.callTool(tool.name, args, { humanTurn: true, limits, drive }),
    })
    return { tools: tools.map(bindTool), instructions }
  }

  /** Runs a /goal command. `line` is the user's text after /goal. */
  command(line: string, { signal, ...params }: Options<CommandParams, 'line'> = {}): Promise<TextResult> {
    return this.#connection.call('goals.command', { ...params, session: this.id, line }, signal)
  }

  /** Subscribes to every later change, from any process. The signal closes the watch. */
  watch(listener?: Listener, { signal }: CallOptions = {}): Promise<Watch> {
    return this.#connection.watches.open(this.id, listener, signal)
  }
}

/** Sends only the id and the revision. The sidecar accepts a full view as a ref, but a view's objective may be large. */
function toRef(ref: Ref | undefined): Ref | undefined {
  return ref && { id: ref.id, revision: ref.revision }
}
