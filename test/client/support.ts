import { once } from 'node:events';
import { connectGateway } from 'hotrail/client';
import { expect, onTestFinished } from 'vitest';
import { WebSocketServer } from 'ws';
import { waitUntil } from '../support/wait-until.js';

/** Connects a client that records its statuses and gaps, and is closed when the test ends. */
export function startClient(url: string, options) {
  const statuses = [];
  const gaps = [];
  const client = connectGateway(url, {
    maxReconnectDelay: 20,
    onStatus: (status) => statuses.push(status),
    onGap: (gap) => gaps.push(gap),
    ...options,
  });
  onTestFinished(() => client.close());
  const iterator = client[Symbol.asyncIterator]();
  return {
    client,
    statuses,
    gaps,
    iterator,
    readMessage: async (): Promise<any> => (await iterator.next()).value,
    waitForSubscription: (count = 1) =>
      waitUntil(() => expect(statuses.filter(({ state }) => state === 'subscribed')).toHaveLength(count)),
  };
}

export const formatBatch = (itemsJson: string) => `{"type":"data","msg":"","data":[${itemsJson}]}`;

/** Starts a WebSocket server that calls `onConfig(ws, configText, request)`, and returns its URL. */
export async function startMockServer(onConfig): Promise<string> {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  server.on('connection', (ws, request) => ws.once('message', (data) => onConfig(ws, String(data), request)));
  await once(server, 'listening');
  onTestFinished(() => {
    for (const ws of server.clients) ws.terminate();
    server.close();
  });
  return `ws://127.0.0.1:${(server.address() as any).port}`;
}
