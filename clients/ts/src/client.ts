/// <reference lib="esnext.disposable" preserve="true" />
import { raceWithSignal } from './abort.js'
import { type CallOptions, type ClientOptions, Connection, type HostIdentity } from './connection.js'
import type { Dial } from './link.js'
import { Session } from './session.js'
import type { InitializeResult, ListParams, ListResult, Methods, SessionEntry, ToolsParams, ToolsResult } from './types.gen.js'
import type { Listener, Watch } from './watch.js'

export interface ConnectOptions extends ClientOptions {
  /** The bearer token for authentication. In Node the default is $GOAL_SIDECAR_TOKEN. */
  token?: string | undefined
}

export async function openConnection(dial: Dial, options: ClientOptions, hostIdentity: HostIdentity = {}): Promise<Connection> {
  options.signal?.throwIfAborted()
  const connection = new Connection(dial, options, hostIdentity)
  try {
    await raceWithSignal(connection.connect(), options.signal)
    return connection
  } catch (error) {
    void connection.close()
    throw error
  }
}

/** The client API, common to all transports. */
export class Client implements AsyncDisposable {
  readonly #connection: Connection

  protected constructor(connection: Connection) {
    this.#connection = connection
  }

  /** The sidecar's version and limits. */
  get info(): InitializeResult {
    return this.#connection.info
  }

  /** The process id of the child, while there is one. */
  get pid(): number | undefined {
    return this.#connection.link?.channel?.pid
  }

  session(id: string): Session {
    return new Session(this.#connection, id)
  }

  /** Reads one page of the sessions that have a goal or a fault. */
  list({ signal, ...params }: ListParams & CallOptions = {}): Promise<ListResult> {
    return this.#connection.call('goals.list', params, signal)
  }

  /** Iterates over all sessions that have a goal or a fault, with automatic pagination. */
  async *sessions(options: Pick<ListParams, 'phase' | 'order'> & CallOptions = {}): AsyncGenerator<SessionEntry> {
    let cursor: string | null = ''
    while (cursor !== null) {
      const page: ListResult = await this.list({ ...options, cursor, limit: 1000 })
      yield* page.sessions
      cursor = page.next
    }
  }

  /** Describes the model's tools. With `forRound`, it describes the smaller ones for calls with `goalId` and `round`. */
  tools({ signal, forRound }: ToolsParams & CallOptions = {}): Promise<ToolsResult> {
    return this.#connection.call('goals.tools', { forRound }, signal)
  }

  /** Subscribes to every later change to any session. The signal closes the watch. */
  watch(listener?: Listener, { signal }: CallOptions = {}): Promise<Watch> {
    return this.#connection.watches.open(undefined, listener, signal)
  }

  /** Calls `listener` for this client's own operations and for all watched changes. Returns a function that removes it. */
  onChange(listener: Listener): () => void {
    return this.#connection.watches.listen(listener)
  }

  /** Calls any method by its name on the wire. */
  call<M extends keyof Methods>(method: M, params: Methods[M]['params'], { signal }: CallOptions = {}): Promise<Methods[M]['result']> {
    return this.#connection.call(method, params, signal)
  }

  /** Cancels any runs, waits for in-flight calls, ends every watch, and stops the child or closes the socket. */
  close(): Promise<void> {
    return this.#connection.close()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }
}
