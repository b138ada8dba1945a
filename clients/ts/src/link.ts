import { ConnectionError, GoalError, ProtocolError } from './errors.js'
import type { ErrorData } from './types.gen.js'

/** Receives a channel's messages, and the reason why it closed. */
export interface Receiver {
  onMessage(text: string): void
  /** Called once, after the last message. */
  onClose(cause: string, stderr?: string): void
}

/** Sends complete messages to one process or socket. */
export interface Channel {
  readonly pid?: number | undefined
  /** @param batch Allows the channel to buffer the message until the end of this tick, and coalesce it with others. */
  send(text: string, batch: boolean): void
  /** Sets whether the open channel stops Node from exiting. */
  keepHostAlive(keep: boolean): void
  close(): Promise<void>
}

/** Opens a new channel to the sidecar. */
export type Dial = (receiver: Receiver) => Channel | Promise<Channel>

/** The interface that a link requires of its connection. */
export interface LinkOwner {
  /** False lets the link skip notifications without parsing them. */
  readonly listening: boolean
  /** Whether a watch is open, which keeps Node from exiting. */
  readonly watching: boolean
  handleNotification(method: string, params: unknown): void
  /** Handles a request from the sidecar. Returns false if there is no handler for it. */
  handleRequest(link: Link, id: string, method: string, params: unknown): boolean
  handleDisconnect(link: Link, error: ConnectionError): void
}

interface PendingCall {
  method: string
  resolve(result: never): void
  reject(error: Error): void
  onResult: ((result: never) => void) | undefined
}

interface Message {
  id?: number | string | null
  method?: string
  params?: unknown
  result?: never
  error?: { code: number; message: string; data?: ErrorData }
}

const methodNotFound = -32601
const messagePrefix = '{"jsonrpc":'
const changePrefix = '{"jsonrpc":"2.0","method":"goal/changed"'

/** JSON.stringify encodes NaN and Infinity as null, which means "no limit". As strings, they get an error that names the member. */
function stringifyNonFinite(_key: string, value: unknown): unknown {
  return typeof value === 'number' && !Number.isFinite(value) ? String(value) : value
}

/**
 * Parses the message in `line`, if there is one. A login shell may print a banner before the sidecar starts.
 * If the banner has no trailing newline, the first message follows it on the same line.
 */
function parseMessage(line: string): Message | null {
  try {
    return JSON.parse(line)
  } catch {
    const start = line.lastIndexOf(messagePrefix)
    return start > 0 ? parseMessage(line.slice(start)) : null
  }
}

/** A JSON-RPC connection to one child process or socket. It matches responses to requests, and rejects pending calls when it closes. */
export class Link implements Receiver {
  channel: Channel | undefined
  error: ConnectionError | undefined
  /** Whether a call other than `initialize` got a response. Losing such a link does not count toward a crash loop. */
  gotResponse = false
  readonly #owner: LinkOwner
  readonly #pending = new Map<number, PendingCall>()
  #nextId = 1
  #dropReason = ''

  constructor(owner: LinkOwner) {
    this.#owner = owner
  }

  /**
   * @param onResult Is called with the result as soon as it is read. Code that awaits the promise runs later,
   * possibly after notifications that the sidecar sent after the result.
   */
  request<T>(method: string, params: object, onResult?: (result: T) => void): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      if (this.error) throw this.error
      let text = JSON.stringify(params)
      if (text.includes('null')) text = JSON.stringify(params, stringifyNonFinite)
      const id = this.#nextId++
      this.#pending.set(id, { method, resolve, reject, onResult })
      this.#updateKeepAlive()
      this.channel?.send(`{"jsonrpc":"2.0","id":${id},"method":${JSON.stringify(method)},"params":${text}}`, this.#pending.size > 1)
    })
  }

  /** Replies to a request from the sidecar. */
  reply(id: string, result: object): void {
    this.channel?.send(JSON.stringify({ jsonrpc: '2.0', id, result }), false)
  }

  #updateKeepAlive(): void {
    this.channel?.keepHostAlive(this.#pending.size > 0 || this.#owner.watching)
  }

  onMessage(text: string): void {
    if (!this.#owner.listening && text.startsWith(changePrefix)) return
    const message = parseMessage(text)
    if (message?.method === 'goal/dropped') this.#dropReason = `: ${(message.params as { reason: string }).reason}`
    else if (message?.method && typeof message.id === 'string') this.#dispatchRequest(message.id, message.method, message.params)
    else if (message?.method) this.#owner.handleNotification(message.method, message.params)
    else if (message?.id !== undefined) this.#handleResponse(message)
  }

  #dispatchRequest(id: string, method: string, params: unknown): void {
    this.gotResponse = true
    if (this.#owner.handleRequest(this, id, method, params)) return
    const error = { code: methodNotFound, message: `this client has no handler for ${method}` }
    this.channel?.send(JSON.stringify({ jsonrpc: '2.0', id, error }), false)
  }

  /** Responses other than that of goals.run arrive in order, so an error with a null id belongs to the oldest such call. */
  #findOldestInOrderId(): number {
    for (const [id, { method }] of this.#pending) {
      if (method !== 'goals.run') return id
    }
    return 0
  }

  #handleResponse({ id, result, error }: Message): void {
    const key = Number(id ?? this.#findOldestInOrderId())
    const pending = this.#pending.get(key)
    if (!pending) return
    this.#pending.delete(key)
    if (error) {
      pending.reject(error.data?.code ? new GoalError(error.message, error.data) : new ProtocolError(error.message, error.code))
    } else {
      pending.onResult?.(result as never)
      pending.resolve(result as never)
    }
    if (this.#pending.size === 0) this.#updateKeepAlive()
  }

  onClose(cause: string, stderr = ''): void {
    if (this.error) return
    this.error = new ConnectionError(cause + this.#dropReason, stderr)
    this.#owner.handleDisconnect(this, this.error)
    for (const pending of this.#pending.values()) pending.reject(this.error)
    this.#pending.clear()
  }
}
