import { packBatch } from '#internal/engine/kernels/record.js';
import { defaultEngine } from '#internal/engine/load.js';
import { createJsonDatagrams, createSampleDatagrams, type WorkloadName } from '../workloads/events.ts';
import { serveParent } from './child.ts';
import { createPacedSender } from './paced-sender.ts';

const [workload, port, format] = process.argv.slice(2);
const sender = await defaultEngine.udp.openSender({ ip: '127.0.0.1', port: Number(port) });
const createDatagrams = format === 'json' ? createJsonDatagrams : createSampleDatagrams;
const records = createDatagrams(workload as WorkloadName).map((datagram) => packBatch([datagram]));

serveParent(
  'ready',
  createPacedSender(records, (burst) => sender.send(burst)),
);
