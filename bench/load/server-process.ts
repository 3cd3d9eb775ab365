import { getCpuMicros } from '../harness/timing.ts';
import { serveParent } from './child.ts';

async function start(contender: string): Promise<string> {
  if (contender !== 'hotrail') return (await import('../peers/plain-gateway.ts')).startPlainGateway();
  const [{ createRouter }, { startGateway }] = await Promise.all([import('hotrail'), import('hotrail/gateway')]);
  return (await startGateway(createRouter(), { port: 0 })).url;
}

serveParent(await start(process.argv[2]), () => ({
  cpuMicros: getCpuMicros(),
  peakMebibytes: process.resourceUsage().maxRSS / 1024,
}));
