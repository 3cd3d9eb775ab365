// Publishes the workload's datagrams to nats-server as opaque bytes, on the topics that `lwes.listen` gives them.
import { once } from 'node:events';
import { connect } from 'node:net';
import { lwes } from 'hotrail';
import { createSampleDatagrams, type WorkloadName } from '../workloads/events.ts';
import { serveParent } from './child.ts';
import type { Load } from './emitter.ts';
import { createPacedSender } from './paced-sender.ts';

const [workload, port] = process.argv.slice(2);
const socket = connect({ host: '127.0.0.1', port: Number(port), noDelay: true });
await once(socket, 'data');
socket.resume().write('CONNECT {"verbose":false}\r\n');
const commands = createSampleDatagrams(workload as WorkloadName).map((datagram) => {
  const subject = `lwes.${lwes.view(datagram).name.replaceAll('::', '.')}`;
  return Buffer.concat([Buffer.from(`PUB ${subject} ${datagram.length}\r\n`), datagram, Buffer.from('\r\n')]);
});

serveParent<Load>(
  'ready',
  createPacedSender(commands, (burst) => new Promise((resolve) => socket.write(burst, resolve))),
);
