// node scripts/soak/streams/main.ts DURATION_MS SEED   Runs the stream fault test on every backend.
import { BACKEND_NAMES } from './backend.ts';
import { runFaultTest } from './fault-test.ts';

const MAX_PAUSE_MS = 5000;

const [durationMs, seed] = process.argv.slice(2).map(Number);
const options = { seed, durationMs, pauseMs: Math.min(MAX_PAUSE_MS, durationMs / 100) };

// Each node, broker and directory has an 'exit' listener, which an unhandled signal would skip.
process.setMaxListeners(32);
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

await Promise.all(
  BACKEND_NAMES.map(async (name) => {
    const result = await runFaultTest(name, options).catch((cause) => {
      throw new Error(`The stream fault test failed on ${name} with seed ${seed}`, { cause });
    });
    console.log(`Streams on ${name}: ${JSON.stringify(result)}`);
  }),
);
