import { execFileSync } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { constants, openSync } from 'node:fs';
import { type AddressInfo, connect, createServer, Socket } from 'node:net';
import { join } from 'node:path';

/** HyperScript clients lose messages unless shorter ones are padded to this length. */
export const MIN_FRAME_BYTES = 81;

/** A baseline FIFO router: splits frames, looks up the target and writes each message separately, with no validation. */
export class PlainFifoRouter {
  readonly topics = new EventEmitter();
  private readonly outputs = new Map<string, Socket>();
  private readonly links = new Set<Socket>();
  private readonly dir: string;
  private readonly node: string;
  private readonly ports: Record<string, number>;

  constructor(dir: string, node: string, ports: Record<string, number>) {
    this.dir = dir;
    this.node = node;
    this.ports = ports;
    execFileSync('mkfifo', [join(dir, 'router')]);
    const fd = openSync(join(dir, 'router'), constants.O_RDWR | constants.O_NONBLOCK);
    this.read(new Socket({ fd, readable: true, writable: false }));
  }

  async listen(): Promise<number> {
    const server = createServer((socket) => this.read(socket)).listen(0, '127.0.0.1');
    await once(server, 'listening');
    return (server.address() as AddressInfo).port;
  }

  private read(input: Socket): void {
    let tail = '';
    input.setEncoding('latin1').on('data', (chunk: string) => {
      const frames = (tail + chunk).split('|||');
      tail = frames.pop() ?? '';
      for (const frame of frames) this.route(frame);
    });
  }

  private route(frame: string): void {
    const target = frame.split('|', 2)[1].toLowerCase();
    if (target === 'router') {
      const tokens = frame.split('||').map((token) => token.split('|'));
      const getTokenValue = (name: string) => tokens.find((token) => token[0] === name)?.[1] ?? '';
      if (tokens[0][3] === 'SUBSCRIBE') this.subscribe(tokens[0][4], getTokenValue('TOPIC'));
      else this.topics.emit(getTokenValue('TOPIC'), { value: getTokenValue('VALUE') });
    } else this.send(target, frame);
  }

  private subscribe(client: string, topic: string): void {
    this.topics.on(topic, ({ value }) => {
      const json = JSON.stringify(value).replace(/[|\\]/g, (match) => (match === '|' ? '\\174' : '\\\\'));
      this.send(client, `|${client}|event|PUBLISH|router||TOPIC|${topic}||JSON|${json}`);
    });
  }

  private send(target: string, frame: string): void {
    let output = this.outputs.get(target);
    if (!output) {
      output = this.open(target);
      this.outputs.set(target, output);
    }
    output.write(`${frame}|||`.padEnd(this.links.has(output) ? 0 : MIN_FRAME_BYTES), 'latin1');
  }

  private open(target: string): Socket {
    const [name, node = this.node] = target.split('@');
    if (node !== this.node) {
      const link = connect(this.ports[node], '127.0.0.1');
      this.links.add(link);
      return link;
    }
    const fd = openSync(join(this.dir, '.router', name), constants.O_WRONLY | constants.O_NONBLOCK);
    return new Socket({ fd, readable: false, writable: true });
  }
}
