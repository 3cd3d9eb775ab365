// A baseline topic gateway built on mqemitter, JSON.stringify and ws.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import mqemitter, { type Message } from 'mqemitter';
import { WebSocketServer } from 'ws';

export interface TopicServer {
  url: string;
  publish(topic: string, value: unknown): void;
}

/** Uses the faster serialization: once per batch for one client, and once per message for several. */
export async function startPlainTopicGateway(clientCount: number): Promise<TopicServer> {
  const emitter = mqemitter({ separator: '.', wildcardOne: '?', wildcardSome: '*' });
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  server.on('connection', (ws) => {
    ws.on('error', () => ws.terminate());
    ws.once('message', (text) => {
      const { subscribe, batchSize } = JSON.parse(text.toString());
      let data: unknown[] = [];
      const listener = (message: Message, done: () => void) => {
        if (data.push(message.json ?? message) >= batchSize) {
          ws.send(`{"type":"data","msg":"","data":${message.json ? `[${data.join()}]` : JSON.stringify(data)}}`);
          data = [];
        }
        done();
      };
      for (const pattern of subscribe) {
        emitter.on(pattern, listener);
        ws.on('close', () => emitter.removeListener(pattern, listener));
      }
    });
  });
  await once(server, 'listening');
  return {
    url: `ws://127.0.0.1:${(server.address() as AddressInfo).port}`,
    publish(topic, value) {
      const message = { topic, value, timestamp: Date.now() * 1000, retained: false };
      emitter.emit(clientCount > 1 ? { topic, json: JSON.stringify(message) } : message);
    },
  };
}
