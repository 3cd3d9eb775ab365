export type GatewayClientErrorCode =
  /** `connectGateway` was given an invalid URL or option. */
  | 'ERR_ARGUMENT'
  /** The handshake failed. The standard WebSocket does not distinguish a network error from a rejected token. */
  | 'ERR_UNREACHABLE'
  | 'ERR_CONFIG_REJECTED'
  /** The gateway closed the connection. */
  | 'ERR_CLOSED'
  /** The connection ended without a close frame. */
  | 'ERR_DISCONNECTED'
  | 'ERR_IDLE_TIMEOUT'
  /** The server sent a message that is not part of the protocol. */
  | 'ERR_PROTOCOL';

/** Never contains the token. It has no `cause`, because a WebSocket's errors can contain the URL. */
export class GatewayClientError extends Error {
  override readonly name = 'GatewayClientError';
  readonly code: GatewayClientErrorCode;

  constructor(code: GatewayClientErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}
