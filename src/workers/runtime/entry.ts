// The module that piscina runs in each thread. It exports the tasks that ../protocol/tasks.ts describes.

import { FrameReader } from '../../codec/frame-reader.js';
import { type PackedError, packError, unpackError } from '../../codec/packed-error.js';
import type { RequestHandler } from '../../core/api/handle.js';
import type { ThreadTracing } from '../../core/tracer.js';
import type { Engine, EngineName } from '../../engine/engine.js';
import { pureEngine } from '../../engine/pure/engine.js';
import { getMessageCount, readBatch, readMessage, type ThreadRole } from '../protocol/envelopes.js';
import { SharedWorkerState } from '../protocol/shared-worker-state.js';
import type { BatchTask, PoolMessage, StartResult, StartTask } from '../protocol/tasks.js';
import { createContext } from './context.js';
import { DeliveryProcessor } from './delivery-processor.js';
import { OutputWriter } from './output-writer.js';
import { RequestProcessor } from './request-processor.js';
import { type MessageProcessor, Runner } from './runner.js';
import { flushStdio } from './stdio.js';
import { createTraceForwarder } from './trace-forwarder.js';
import { loadModule } from './user-module.js';

let output: OutputWriter;
let runner: Runner<unknown>;
let tearDown: () => unknown;

const loadEngine = async (name: EngineName): Promise<Engine> =>
  name === 'pure' ? pureEngine : (await import('../../engine/load.js')).defaultEngine;

/** Runs `hook`, flushes its messages and console output, and returns its error if it threw. */
async function runHook(hook: () => unknown): Promise<PackedError | undefined> {
  try {
    await hook();
    return undefined;
  } catch (error) {
    return packError(error);
  } finally {
    output.flush();
    await flushStdio();
  }
}

function createProcessor(
  engine: Engine,
  role: ThreadRole,
  call: (received: unknown) => unknown,
): MessageProcessor<unknown> {
  if (role.kind === 'stream') return new DeliveryProcessor(engine, role, call, output);
  const batchReader = role.isBatched ? new FrameReader(engine, true) : undefined;
  return {
    countMessages: (envelope) => getMessageCount(envelope, role),
    read: (envelope) => (batchReader ? readBatch(envelope, batchReader, role) : readMessage(envelope, role)),
    getKey: (_, envelope) => envelope.id,
    call,
  };
}

export async function start(task: StartTask): Promise<StartResult> {
  const { port, role } = task;
  const sharedState = new SharedWorkerState(task.sharedState);
  let requestProcessor: RequestProcessor | undefined;
  let hasTeardown = false;
  output = new OutputWriter(port, sharedState, task.maxMessageBytes);
  port.on('message', (message: PoolMessage) => {
    if ('credit' in message) output.addCredit(message.credit);
    else requestProcessor?.cancel(message.cancel, unpackError(message.reason));
  });
  const error = await runHook(async () => {
    const tracing: ThreadTracing = { tracer: role.isTraced ? createTraceForwarder() : undefined };
    const context = createContext(task, output, tracing);
    const [engine, { handler, setup, teardown }] = await Promise.all([
      loadEngine(task.engine),
      loadModule(task.module),
    ]);
    let handleRequest: RequestHandler = handler;
    let handleMessage: (received: unknown, context: unknown) => unknown = handler;
    if (role.kind === 'handle')
      requestProcessor = new RequestProcessor(role, (value, request) => handleRequest(value, request), output);
    const processor = requestProcessor ?? createProcessor(engine, role, (received) => handleMessage(received, context));
    runner = new Runner(engine, sharedState, task.arena, output, task.concurrency, processor);
    hasTeardown = teardown !== undefined;
    tearDown = () => teardown?.(context);
    await setup?.(context);
    // `setup` may have replaced the tracer.
    if (tracing.tracer === undefined) return;
    if (requestProcessor) handleRequest = tracing.tracer.wrapRequestHandler(handleRequest);
    else handleMessage = tracing.tracer.wrapMessageHandler(handleMessage, role);
  });
  return { error, hasTeardown };
}

export const batch = (task: BatchTask): Promise<unknown> => runner.run(task);

export async function stop(): Promise<PackedError | undefined> {
  await runner.waitForIdle();
  return runHook(tearDown);
}
