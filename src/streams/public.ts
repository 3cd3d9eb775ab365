export { StreamError, type StreamErrorCode, type StreamLog, type StreamStorage } from '../transports/stream-log.js';
export type { GroupInfo } from './info.js';
export type { StreamStats } from './open-stream.js';
export type { StreamLocationOptions, StreamOptions } from './options.js';
export type { StreamMessage } from './record-decoder.js';
export type { StartPosition } from './start-position.js';
export type {
  Stream,
  StreamHandler,
  StreamInfo,
  StreamMessageOf,
  StreamPublishOptions,
  StreamReadOptions,
} from './stream.js';
export type {
  StreamHandlerOptions,
  StreamRetryOptions,
  StreamSubscribeOptions,
  StreamWorkerOptions,
} from './subscribe-options.js';
export type { StreamIterator, StreamSubscription } from './subscription.js';
