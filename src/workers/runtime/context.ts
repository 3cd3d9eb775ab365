import { parseAddress } from '../../address/syntax.js';
import { EnvelopeKind } from '../../codec/envelope.js';
import { createArgumentError, isObject } from '../../common/validation.js';
import type { Untyped, ValueOf } from '../../core/api/topic-types.js';
import { copyHeaders, createMessageWithOptions, type Headers, timestamp } from '../../core/message.js';
import { THREAD_TRACING, type ThreadTracing } from '../../core/tracer.js';
import type { WorkerPublishOptions } from '../protocol/envelopes.js';
import { unpackData } from '../protocol/packed-data.js';
import type { StartTask } from '../protocol/tasks.js';
import { getOrigin } from './delivery-processor.js';
import type { OutputWriter } from './output-writer.js';

/** The argument of `setup` and `teardown`, and the second argument of a subscription's handler. */
export interface WorkerContext<Data = unknown, Topics = Untyped> {
  /** This thread's copy of the option `data`. */
  readonly data: Data;
  /** The thread's index, from 0. A replacement has the index and the keys of the thread that died. */
  readonly thread: number;
  /** The subscription's pattern, or the handler's target. */
  readonly pattern: string;
  /** Publishes a snapshot on the router. Returns false when a loop should `await flush()`. */
  publish<Topic extends string>(topic: Topic, value: ValueOf<Topics, Topic>, options?: WorkerPublishOptions): boolean;
  /** Sends the published messages, and waits until the router has capacity for more. */
  flush(): Promise<void>;
}

const MAX_VALID_TOPICS = 4096;

function hasOnlyStream(options: WorkerPublishOptions): boolean {
  for (const key in options) if (key !== 'stream') return false;
  return typeof options?.stream === 'string';
}

/** Validates `stream`, and returns the options that `router.publish` has too. */
function omitStream(options: WorkerPublishOptions): WorkerPublishOptions {
  if (typeof options !== 'object' || options === null || !('stream' in options)) return options;
  const { stream, ...others } = options;
  if (stream === undefined || typeof stream === 'string') return others;
  throw createArgumentError('stream', 'the name of an open stream', stream);
}

/** Returns `options` unchanged if they are not an object, or have their own `traceparent`. */
function addTraceHeaders(
  options: WorkerPublishOptions | undefined,
  traceHeaders: Headers | undefined,
): WorkerPublishOptions | undefined {
  if (traceHeaders === undefined) return options;
  if (options === undefined) return { headers: traceHeaders };
  if (!isObject(options)) return options;
  const headers = copyHeaders(options.headers);
  return 'traceparent' in headers ? options : { ...options, headers: { ...traceHeaders, ...headers } };
}

export function createContext(
  { data, thread, role }: StartTask,
  output: OutputWriter,
  tracing: ThreadTracing,
): WorkerContext {
  const validTopics = new Set<string>();
  function publish(topic: string, value: unknown, userOptions?: WorkerPublishOptions): boolean {
    if (!validTopics.has(topic)) {
      parseAddress(topic, role.limits);
      if (validTopics.size === MAX_VALID_TOPICS) validTopics.clear();
      validTopics.add(topic);
    }
    output.checkCapacity();
    const options = tracing.tracer ? addTraceHeaders(userOptions, tracing.tracer.getTraceHeaders()) : userOptions;
    if (options === undefined) output.add(EnvelopeKind.Event, topic, timestamp(), 0, value);
    else if (hasOnlyStream(options))
      output.add(EnvelopeKind.Event, topic, timestamp(), getOrigin(), value, [options.stream]);
    else {
      const time = createMessageWithOptions(topic, value, omitStream(options)).timestamp;
      output.add(EnvelopeKind.Event, topic, time, options.stream === undefined ? 0 : getOrigin(), value, {
        ...options,
      });
    }
    return !output.isCongested;
  }
  const context = {
    data: unpackData(data),
    thread,
    pattern: role.pattern,
    publish,
    flush: () => output.waitForCapacity(),
  };
  return Object.defineProperty(context, THREAD_TRACING, { value: tracing });
}
