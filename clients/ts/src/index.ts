import { hostname } from 'node:os'
import { Client, type ConnectOptions, openConnection } from './client.js'
import { createChildDialer, type SpawnOptions } from './node/child.js'
import { createSocketDialer } from './node/socket.js'

export * from './exports.js'
export type { SpawnOptions }

const hostIdentity = { host: hostname(), pid: process.pid }

export class GoalSidecar extends Client {
  /** Starts a sidecar as a child process. If it exits, the next call starts another, in which goals are disarmed. */
  static async spawn(options: SpawnOptions = {}): Promise<GoalSidecar> {
    return new GoalSidecar(await openConnection(createChildDialer(options), options, hostIdentity))
  }

  /** Connects to `goal-sidecar --listen` at unix:PATH, ws://… or wss://…. `ca` is a PEM certificate to trust. */
  static async connect(url: string, options: ConnectOptions & { ca?: string | undefined } = {}): Promise<GoalSidecar> {
    return new GoalSidecar(
      await openConnection(createSocketDialer(url, options.token ?? process.env.GOAL_SIDECAR_TOKEN, options.ca), options, hostIdentity),
    )
  }
}
