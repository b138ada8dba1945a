import { Client, type ConnectOptions, openConnection } from './client.js'
import { checkWebSocketUrl, createWebSocketChannel } from './websocket.js'

export * from './exports.js'

export class GoalSidecar extends Client {
  /** Connects to `goal-sidecar --listen ws://…`, whose --allow-origin must list this page's origin. */
  static async connect(url: string, options: ConnectOptions = {}): Promise<GoalSidecar> {
    checkWebSocketUrl(url)
    // A browser cannot set headers, so the bearer token is sent as a base64url subprotocol.
    const token = btoa(options.token ?? '')
      .replaceAll('+', '-')
      .replaceAll('/', '_')
      .replaceAll('=', '')
    const protocols = ['goal-sidecar', `goal-sidecar.bearer.${token}`]
    return new GoalSidecar(await openConnection(receiver => createWebSocketChannel(new WebSocket(url, protocols), receiver), options))
  }
}
