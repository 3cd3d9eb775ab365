import { expect, test } from 'vitest';
import { describeInNamespace } from '../support/namespace.js';
import { readVectors } from '../support/vectors.js';
import { connect, JAVA_PATH, setUp, waitUntil } from './harness.js';

const GROUP = { ip: '224.0.0.69', port: 9191 };
const createFrame = (event) => JSON.stringify({ type: 'data', msg: '', data: [event] });

/** The results that differ from the Java server's. Each is listed in docs/gateway.md. */
const DIFFERENCES = {
  'error-unquoted-keys': { frames: [] },
  'error-trailing-comma': { frames: [] },
  'error-comment': { frames: [] },
  'error-port-fraction': { frames: [] },
  'filter-backreference': { error: 'filters[0].value' },
  'filter-array-any': { frames: [createFrame({ name: 'V', attrs: { i: 0 } })] },
  'filter-array-contents-not-visible': { frames: [createFrame({ name: 'V', attrs: { i: 0 } })] },
  'filter-array-identity-text': { frames: [] },
};

/** Keeps the exact text of every number and string, and ignores only the order of keys. */
const tokenizeFrame = (frame: string) => ({
  length: frame.length,
  tokens: JSON.parse(frame.replace(/"(?:\\.|[^"\\])*"|-?\d[\d.eE+-]*/gs, (token) => JSON.stringify(token))),
});

async function expectError(config: string, key: string) {
  const { gateway } = await setUp({}, GROUP);
  const client = await connect(gateway.url + JAVA_PATH);
  client.configure(config);
  const msg = await client.firstError();
  await client.roundTrip();
  expect(client.frames).toEqual([JSON.stringify({ type: 'error', msg, data: [] })]);
  expect(msg.endsWith(` in ${config}`)).toBe(true);
  const start = key === 'json' ? 'The config' : key;
  expect(msg.slice(0, start.length)).toBe(start);
}

async function expectFrames({ config, datagrams, batches }, frames: string[]) {
  const { subscribe, emitter, emit } = await setUp({}, GROUP);
  const client = await subscribe(config, JAVA_PATH);
  const start = Date.now();
  for (const hex of datagrams) await emitter.send(Buffer.from(hex, 'hex'), GROUP);
  await waitUntil(() => expect(client.frames.length).toBeGreaterThanOrEqual(frames.length));
  if (!batches?.includes(0)) {
    // Events are ordered, so once a later event has arrived, all of this case's events have been processed.
    const sentinelClient = await subscribe({ requests: { TheEnd: [] } });
    await emit('TheEnd');
    await sentinelClient.received(1);
    await client.roundTrip();
  }
  const received = client.frames
    .filter((frame) => !frame.includes('"TheEnd"'))
    .map((frame) =>
      frame
        .replaceAll(`"SenderPort":${emitter.port}`, '"SenderPort":"<SenderPort>"')
        .replace(/(?<="ReceiptTime":)\d+/g, (time) =>
          Number(time) >= start - 10 && Number(time) <= Date.now() + 10 ? '"<ReceiptTime>"' : time,
        ),
    );
  expect(received.map(tokenizeFrame)).toEqual(frames.map(tokenizeFrame));
}

describeInNamespace(import.meta.url, "the Java server's cases", () => {
  const { cases } = readVectors('gateway');

  for (const vector of cases) {
    const { error, frames } = DIFFERENCES[vector.id] ?? { error: vector.expect.error, frames: vector.frames };
    test(vector.id, () => (error ? expectError(vector.config, error) : expectFrames(vector, frames)));
  }

  test('every difference belongs to a case', () => {
    expect(cases.map(({ id }) => id)).toEqual(expect.arrayContaining(Object.keys(DIFFERENCES)));
  });
});
