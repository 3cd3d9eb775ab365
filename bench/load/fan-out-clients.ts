// WebSocket subscribers of the gateway and of nats-server. They decode events only while `events` is defined.
import { once } from 'node:events';
import { lwes } from 'hotrail';
import { WebSocket } from 'ws';

interface JsonEvent {
  name: string;
  attrs: Record<string, unknown>;
}

export abstract class FanOutClient {
  receivedCount = 0;
  events?: JsonEvent[];
  failure?: Error;
  protected readonly ws: WebSocket;

  constructor(url: string) {
    this.ws = new WebSocket(url, { skipUTF8Validation: true, perMessageDeflate: false });
    this.ws.on('error', (error) => (this.failure ??= error));
    this.ws.on('close', (code, reason) => (this.failure ??= new Error(`A client was closed: ${code} ${reason}`)));
  }

  close(): void {
    this.ws.terminate();
  }
}

export class GatewayClient extends FanOutClient {
  async subscribe(config: { batchSize: number }): Promise<this> {
    await once(this.ws, 'open');
    this.ws.send(JSON.stringify({ ...config, acknowledge: true }));
    const [reply] = await once(this.ws, 'message');
    const { type, msg } = JSON.parse(String(reply));
    if (type !== 'ack') throw new Error(msg);
    this.ws.on('message', (data) => {
      this.receivedCount += config.batchSize;
      if (this.events) for (const item of JSON.parse(String(data)).data) this.events.push(item.value ?? item);
    });
    return this;
  }
}

const CARRIAGE_RETURN = 13;
const SPACE = 32;
const DIGIT_ZERO = 48;
const MSG_INITIAL = 'M'.charCodeAt(0);

export class NatsClient extends FanOutClient {
  private remainder: Buffer = Buffer.alloc(0);

  async subscribe(subject: string): Promise<this> {
    await once(this.ws, 'message');
    this.ws.send(`CONNECT {"verbose":false}\r\nSUB ${subject} 1\r\nPING\r\n`);
    await once(this.ws, 'message');
    this.ws.on('message', (data: Buffer) => this.parseCommands(data));
    return this;
  }

  /** Counts each `MSG subject sid size` line with its payload. A frame may end anywhere. */
  private parseCommands(frame: Buffer): void {
    const data = this.remainder.length > 0 ? Buffer.concat([this.remainder, frame]) : frame;
    let start = 0;
    for (;;) {
      let lineEnd = start;
      while (lineEnd < data.length && data[lineEnd] !== CARRIAGE_RETURN) lineEnd++;
      if (lineEnd + 2 > data.length) break;
      if (data[start] !== MSG_INITIAL) {
        if (data.toString('latin1', start, lineEnd) === 'PING') this.ws.send('PONG\r\n');
        start = lineEnd + 2;
        continue;
      }
      let end = lineEnd + 2;
      for (let index = lineEnd - 1, scale = 1; data[index] !== SPACE; index--, scale *= 10)
        end += (data[index] - DIGIT_ZERO) * scale;
      if (end + 2 > data.length) break;
      this.receivedCount++;
      this.events?.push(lwes.view(data.subarray(lineEnd + 2, end)).toJSON());
      start = end + 2;
    }
    this.remainder = data.subarray(start);
  }
}
