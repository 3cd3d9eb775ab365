import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { waitUntil } from '../support/wait-until.js';
import { compileTemplate, formatFifoWait, runShell, startHarness } from './support.js';

test("the manual's client reads its own CONNECT", async () => {
  const { dir } = await startHarness();
  const printed = await runShell(
    dir,
    `echo '|oven.one|event|connect|me|' > "$AUTOFIFO/router"
     ${formatFifoWait('oven_one')}
     read -r message < "$AUTOFIFO/oven_one"
     echo "$message"`,
  );
  expect(printed).toBe('|oven.one|event|connect|me|||\n');
});

test('a script that makes its FIFO first has no need to wait for it', async () => {
  const { dir } = await startHarness();
  const printed = await runShell(
    dir,
    `mkfifo "$AUTOFIFO/me"
     echo '|router|query|CONNECT|me|t1|' > "$AUTOFIFO/router"
     read -r reply < "$AUTOFIFO/me"
     echo "$reply"`,
  );
  expect(printed).toBe('|me|reply|CONNECT|router|t1||STATUS|$ACK|||\n');
});

test('messages wait, one a line, while a script is between reads', async () => {
  const { dir, autoRouter, write } = await startHarness();
  await write('|router|event|CONNECT|oven|\n');
  for (let index = 0; index < 3000; index++) autoRouter.send('oven', 'STEP', { N: index, NOTE: 'two\nlines' });
  await write('|oven|event|RAW|host||NOTE|two\nlines|||');
  const script = 'for i in $(seq 3001); do read -r line < "$AUTOFIFO/oven"; printf "%s\\n" "$line"; done';
  const lines = (await runShell(dir, script)).trimEnd().split('\n');
  expect(lines.pop()).toBe('|oven|event|RAW|host||NOTE|two\\nlines|||');
  expect(lines.map((line) => line.slice(line.indexOf('||')))).toEqual(
    Array.from({ length: 3000 }, (_, index) => `||N|${index}||NOTE|two\\nlines|||`),
  );
});

test('a script replies to queries from Node and from a HyperScript client', async () => {
  const { dir, autoRouter, write, hyperScript } = await startHarness();
  const host = hyperScript('host');
  const adder = runShell(
    dir,
    `echo '|router|event|connect|adder|' > "$AUTOFIFO/router"
     ${formatFifoWait('adder')}
     while IFS='|' read -r _ _ mode method sender tid _ _ _ a b _; do
       [ "$mode" = query ] || break
       echo "|$sender|reply|$method|adder|$tid||SUM|$((a + b))||STATUS|\\$ACK|" > "$AUTOFIFO/router"
     done < "$AUTOFIFO/adder"
     echo "$method"`,
  );
  await waitUntil(() => expect(autoRouter.clients()).toContain('adder'));
  expect(await autoRouter.query('adder', 'ADD', { TERMS: [2, 3] })).toEqual({
    sender: 'adder',
    status: '$ACK',
    tokens: { SUM: ['5'] },
  });
  await write('|adder|query|ADD|host|q1|20270102:101500||TERMS|20|22|||');
  await host.expect('|host|reply|ADD|adder|q1||SUM|42||STATUS|$ACK|||');
  await autoRouter.close();
  expect(await adder).toBe('ABORT\n');
});

test('a blocked read outlasts the idle timeout, and receives the next message', async () => {
  const { dir, autoRouter, write } = await startHarness({ idleTimeout: 30 });
  const output = runShell(
    dir,
    `mkfifo "$AUTOFIFO/oven"
     exec 3<> "$AUTOFIFO/oven" 4< "$AUTOFIFO/oven" 3>&-
     echo '|router|event|connect|oven|' > "$AUTOFIFO/router"
     until read -r first <&4; do sleep 0.01; done
     read -r second <&4
     echo "$second"`,
  );
  await waitUntil(() => expect(autoRouter.stats().idleClients).toBe(1));
  await write('|oven|event|FIRST|host|\n');
  await waitUntil(() => expect(autoRouter.stats().idleClients).toBe(1));
  await write('|oven|event|SECOND|host|\n');
  expect(await output).toBe('|oven|event|SECOND|host|||\n');
  await waitUntil(() => expect(existsSync(`${dir}/oven`)).toBe(false));
});

test('1,000 separate writers lose nothing and never interleave', async () => {
  const { dir, autoRouter, connect } = await startHarness();
  const sink = await connect('sink');
  const padding = 'x'.repeat(400);
  await runShell(
    dir,
    `for i in $(seq 1000); do echo "|sink|event|HELLO|w$i||PAD|${padding}|" > "$AUTOFIFO/router" & done; wait`,
  );
  await waitUntil(() => expect(sink.peek().split('\n')).toHaveLength(1001));
  const expected = Array.from({ length: 1000 }, (_, index) => `|sink|event|HELLO|w${index + 1}||PAD|${padding}|||`);
  expect(sink.take().trimEnd().split('\n').sort()).toEqual(expected.sort());
  expect(autoRouter.stats().malformed).toEqual({});
});

test('a burst of small writes arrives complete and in order', async () => {
  const { dir, autoRouter, write } = await startHarness();
  await write('|router|event|connect|sink|\n');
  const printed = await runShell(
    dir,
    `lines() { seq 100000 | sed "s/.*/|sink|event|N|me|&$1/"; }
     lines '|' | dd bs=40 of="$AUTOFIFO/router" 2> /dev/null &
     head -n 100000 "$AUTOFIFO/sink" | cksum
     lines '|||' | cksum`,
  );
  const [received, sent] = printed.split('\n');
  expect(received).toBe(sent);
  expect(autoRouter.stats()).toMatchObject({ received: 100_001, forwarded: 100_000, queuedBytes: 0 });
});

test('a script publishes, subscribes and requests', async () => {
  const { dir, router } = await startHarness();
  router.handle('stock', (item) => `7 × ${item}`);
  const printed = await runShell(
    dir,
    `say() { printf '%s\\n' "$1" > "$AUTOFIFO/router"; }
     say '|router|event|SUBSCRIBE|me||TOPIC|[plant>>temp]|'
     say '|router|event|PUBLISH|me||TOPIC|plant.oven.temp||VALUE|410 °C|'
     say '|router|query|REQUEST|me||TARGET|stock||VALUE|nut\\174bolt|'
     ${formatFifoWait('me')}
     head -n 2 "$AUTOFIFO/me"`,
  );
  expect(printed).toMatch(
    compileTemplate(
      '|me|event|PUBLISH|router||TOPIC|plant.oven.temp||VALUE|410 °C|||\n' +
        '|me|reply|REQUEST|router|{TID}||VALUE|7 × nut\\174bolt||STATUS|$ACK|||\n',
    ),
  );
  expect(router.read('plant.oven.temp').value).toBe('410 °C');
});
