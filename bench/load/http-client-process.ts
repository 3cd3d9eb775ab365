// Posts events over keep-alive connections, one request at a time on each. Arguments: the port and an `HttpLoad` as JSON.
import { connect, type Socket } from 'node:net';
import { gzipSync } from 'node:zlib';
import { createJsonDatagrams } from '../workloads/events.ts';
import { createRecords, type RecordWorkload } from '../workloads/records.ts';
import { serveParent } from './child.ts';

export interface HttpLoad {
  eventsPerRequest: number;
  connectionCount: number;
  /** By default, the 14-attribute events. */
  workload?: RecordWorkload;
  /** By default, uncompressed JSON Lines. */
  format?: 'array' | 'gzip';
}

const port = Number(process.argv[2]);
const { eventsPerRequest, connectionCount, workload, format }: HttpLoad = JSON.parse(process.argv[3]);
const events = workload
  ? createRecords(workload).map((record) => JSON.stringify(record))
  : createJsonDatagrams('typical');
const distinctRequestCount = Math.ceil(events.length / eventsPerRequest);
const sockets = Array.from({ length: connectionCount }, () => connect(port, '127.0.0.1').setNoDelay());
const requests = new Map<number, Buffer>();

function createRequest(requestIndex: number): Buffer {
  const getEvent = (_: unknown, index: number) => events[(requestIndex * eventsPerRequest + index) % events.length];
  const texts = Array.from({ length: eventsPerRequest }, getEvent);
  const text = format === 'array' ? `[${texts.join()}]` : `${texts.join('\n')}\n`;
  const body = format === 'gzip' ? gzipSync(text) : Buffer.from(text);
  const lines = [
    'POST /events/ad.event HTTP/1.1',
    'Host: 127.0.0.1',
    `Content-Type: application/${format === 'array' ? 'json' : 'x-ndjson'}`,
    `Content-Length: ${body.length}`,
    ...(format === 'gzip' ? ['Content-Encoding: gzip'] : []),
  ];
  return Buffer.concat([Buffer.from(`${lines.join('\r\n')}\r\n\r\n`), body]);
}

/** Both servers write a response with one system call, so it arrives as one chunk. */
async function sendRequest(socket: Socket, requestIndex: number): Promise<void> {
  socket.write(requests.getOrInsertComputed(requestIndex % distinctRequestCount, createRequest));
  const response = String(await new Promise((resolve) => socket.once('data', resolve)));
  if (!response.startsWith('HTTP/1.1 202')) throw new Error(`Unexpected response: ${response}`);
}

serveParent('ready', async (requestCount: number) => {
  let nextIndex = 0;
  const sendRequests = async (socket: Socket): Promise<void> => {
    while (nextIndex < requestCount) await sendRequest(socket, nextIndex++);
  };
  await Promise.all(sockets.map(sendRequests));
  return {};
});
