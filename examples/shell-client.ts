// A shell script as a client: it sends a request to a Node handler, publishes to a topic and replies to a query.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createRouter } from 'hotrail';
import { startAutoRouter } from 'hotrail/autorouter';

const OVEN = `
send() { printf '%s\\n' "$1" > "$AUTOFIFO/router"; }

mkfifo "$AUTOFIFO/oven"
send '|router|query|REQUEST|oven||TARGET|recipe||VALUE|bread|'
exec < "$AUTOFIFO/oven"

IFS='|' read -r _ _ _ _ _ _ _ _ degrees _
send "|router|event|PUBLISH|oven||TOPIC|plant.oven.target||JSON|$degrees|"

while IFS='|' read -r _ _ mode method sender tid _; do
  case "$mode $method" in
    'query TEMP') send "|$sender|reply|TEMP|oven|$tid||DEGC|$degrees||STATUS|\\$ACK|" ;;
    'event ABORT') exit ;;
  esac
done
`;

const dir = mkdtempSync(join(tmpdir(), 'hotrail-'));
const router = createRouter();
const autoRouter = await startAutoRouter(router, { dir });

router.handle('recipe', (dish) => {
  console.log(`The oven asked for the recipe for ${dish}`);
  return 230;
});

const script = spawn('sh', ['-ec', OVEN], { env: { ...process.env, AUTOFIFO: dir }, stdio: 'inherit' });
const exited = once(script, 'exit');

const { topic, value } = await router.once('plant.*');
console.log(`${topic} is ${value}`);

const { tokens } = await autoRouter.query('oven', 'TEMP', { DEGC: [] });
console.log(`The oven is at ${tokens.DEGC[0]} °C`);

await router.close();
await exited;
rmSync(dir, { recursive: true });
