import { once } from 'node:events';
import { WebSocket } from 'ws';
import { getMonotonicMicros } from './emitter.ts';

const EMPTY_BATCH_BYTES = '{"type":"data","msg":"","data":[]}'.length;

/** Parses one full cycle of the workload for verification, then only counts batches, which costs little CPU. */
export class LoadClient {
  /** `getMonotonicMicros()` at each batch. */
  arrivals: number[] = [];
  /** Whether an event id has repeated, which means that `sample` is complete. */
  hasSample = false;
  failure?: Error;
  private readonly events = new Map<number, string>();
  private readonly ws: WebSocket;

  constructor(url: string) {
    this.ws = new WebSocket(url, { skipUTF8Validation: true, perMessageDeflate: false });
    this.ws.on('message', (data: Buffer) => {
      if (data.length > EMPTY_BATCH_BYTES) this.arrivals.push(getMonotonicMicros());
      if (!this.hasSample) this.read(data);
    });
    this.ws.on('error', (error) => (this.failure ??= error));
    this.ws.on('close', (code, reason) => (this.failure ??= new Error(`A client was closed: ${code} ${reason}`)));
  }

  /** Each selected event once, by id, without the attributes that change from run to run. */
  get sample(): string[] {
    return [...this.events].sort(([a], [b]) => a - b).map(([, text]) => text);
  }

  async subscribe(config: object): Promise<void> {
    await once(this.ws, 'open');
    this.ws.send(JSON.stringify(config));
  }

  close(): void {
    this.ws.terminate();
  }

  private read(message: Buffer): void {
    const { type, msg, data } = JSON.parse(message.toString());
    if (type === 'error') this.failure ??= new Error(msg);
    for (const { name, attrs } of data) {
      const stableAttrs = { ...attrs, ReceiptTime: 0, SenderPort: 0 };
      this.hasSample ||= this.events.has(attrs.id);
      this.events.set(attrs.id, name + JSON.stringify(stableAttrs, Object.keys(attrs).sort()));
    }
  }
}
