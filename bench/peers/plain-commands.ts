// Baseline journal commands that use only Node: plain-commands.ts tail|emit|record|replay FILE [PORT]
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createReadStream, createWriteStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import { decodePlain } from './plain-decoder.ts';
import { encodePlain } from './plain-encoder.ts';

const HEADER_BYTES = 22;
const CHUNK_BYTES = 256 * 1024;
const SENDS_IN_FLIGHT = 256;
const [command, file, argument] = process.argv.slice(2);

async function* readEntries(): AsyncGenerator<Buffer[]> {
  const input = createReadStream(file, { highWaterMark: CHUNK_BYTES });
  let rest = Buffer.alloc(0);
  for await (const chunk of file.endsWith('.gz') ? input.pipe(createGunzip({ chunkSize: CHUNK_BYTES })) : input) {
    const bytes = Buffer.concat([rest, chunk]);
    const entries = [];
    let offset = 0;
    while (
      offset + HEADER_BYTES <= bytes.length &&
      offset + HEADER_BYTES + bytes.readUInt16BE(offset) <= bytes.length
    ) {
      const end = offset + HEADER_BYTES + bytes.readUInt16BE(offset);
      entries.push(bytes.subarray(offset, end));
      offset = end;
    }
    rest = bytes.subarray(offset);
    yield entries;
  }
}

/** `argument` is a pattern for the country. */
async function tail(): Promise<void> {
  const country = argument === undefined ? undefined : new RegExp(`^(?:${argument})$`);
  for await (const entries of readEntries()) {
    let lines = '';
    for (const entry of entries) {
      const event = decodePlain(entry.subarray(HEADER_BYTES));
      const { attrs } = event;
      if (country && !country.test(attrs.country as string)) continue;
      for (const key in attrs) {
        const value = attrs[key];
        if (typeof value === 'bigint') attrs[key] = Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
      }
      attrs.ReceiptTime = entry.readUIntBE(4, 6);
      attrs.SenderIP = `${entry[13]}.${entry[12]}.${entry[11]}.${entry[10]}`;
      attrs.SenderPort = entry.readUInt16BE(14);
      lines += `${JSON.stringify(event)}\n`;
    }
    if (!process.stdout.write(lines)) await once(process.stdout, 'drain');
  }
}

async function sendAll(groups: AsyncIterable<Buffer[]>): Promise<void> {
  const socket = createSocket('udp4');
  await new Promise<void>((resolve) => socket.connect(Number(argument), '127.0.0.1', resolve));
  let sent = 0;
  for await (const datagrams of groups) {
    for (const [index, datagram] of datagrams.entries()) {
      const isLast = ++sent % SENDS_IN_FLIGHT === 0 || index === datagrams.length - 1;
      if (isLast) await new Promise((resolve) => socket.send(datagram, resolve));
      else socket.send(datagram);
    }
  }
  socket.close();
  console.log(JSON.stringify({ sent }));
}

async function* readDatagrams(): AsyncGenerator<Buffer[]> {
  for await (const entries of readEntries()) yield entries.map((entry) => entry.subarray(HEADER_BYTES));
}

async function* encodeLines(): AsyncGenerator<Buffer[]> {
  let datagrams = [];
  for await (const line of createInterface({ input: createReadStream(file) })) {
    if (datagrams.push(encodePlain(JSON.parse(line))) < SENDS_IN_FLIGHT) continue;
    yield datagrams;
    datagrams = [];
  }
  yield datagrams;
}

async function record(): Promise<void> {
  const socket = createSocket({ type: 'udp4', recvBufferSize: 4 * 2 ** 20 });
  const gzip = createGzip({ level: 2 });
  const written = pipeline(gzip, createWriteStream(file));
  let pending: Buffer[] = [];
  let recorded = 0;
  const flush = () => {
    gzip.write(Buffer.concat(pending));
    pending = [];
  };
  socket.on('message', (datagram, { address, port }) => {
    const header = Buffer.allocUnsafe(HEADER_BYTES).fill(0);
    header.writeUInt16BE(datagram.length);
    header.writeUIntBE(Date.now(), 4, 6);
    header.set(address.split('.').reverse().map(Number), 10);
    header.writeUInt16BE(port, 14);
    header.writeUInt16BE(1, 16);
    pending.push(header, datagram);
    if (++recorded % 512 === 0) flush();
  });
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  console.error(`Listening on 127.0.0.1:${socket.address().port}`);
  await once(process, 'SIGTERM');
  socket.close();
  flush();
  gzip.end();
  await written;
  console.log(JSON.stringify({ recorded }));
}

const COMMANDS: Record<string, () => Promise<void>> = {
  tail,
  record,
  emit: () => sendAll(encodeLines()),
  replay: () => sendAll(readDatagrams()),
};
await COMMANDS[command]();
