import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { createDatagrams, createJournalBytes } from '../journal/support.js';
import { parseJsonLines, startCli } from './command.js';
import { openSocket, writeTemporaryFile } from './traffic.js';

const VALUE_BY_TYPE = {
  uint16: 80,
  int16: -1,
  uint32: 7,
  int32: 7,
  string: '10.0.0.1',
  ip_addr: '10.0.0.1',
  int64: -(2n ** 63n),
  uint64: 2n ** 64n - 1n,
  boolean: true,
  byte: 255,
  float: 0.1,
  double: 1,
};

test('tail --types | emit sends the same datagrams', async () => {
  const variants = Object.entries(VALUE_BY_TYPE).flatMap(([type, value]) => [
    { type, value },
    { type: `${type}_array`, value: [value] },
    { type: `nullable_${type}_array`, value: [null, value] },
  ]);
  variants.push(
    { type: 'long_string', value: 'é\n' },
    { type: 'double_array', value: [-0, Number.NaN, 1e17, -Infinity] },
  );
  const datagrams = variants.map((attribute: any) => lwes.encode('Sample', { attribute }));
  const socket = await openSocket();
  const emit = startCli(['emit', '--to', socket.address]);
  startCli(['tail', '--types', writeTemporaryFile('events', createJournalBytes(datagrams))]).child.stdout.pipe(
    emit.child.stdin,
  );
  expect(await emit.exited).toMatchObject({ status: 0, stderr: '' });
  await socket.waitForDatagrams(datagrams.length);
  expect(socket.datagrams).toEqual(datagrams);
});

test('tail --types selects events and attributes', async () => {
  const flags = '--types --event Odd=n,SenderPort --count 3000'.split(' ');
  const { stdout } = await startCli([
    'tail',
    writeTemporaryFile('events', createJournalBytes(createDatagrams(9000))),
    ...flags,
  ]).exited;
  const createEvent = (index: number) => ({
    name: 'Odd',
    attrs: { n: { type: 'int32', value: 2 * index + 1 }, SenderPort: 54_485 },
  });
  expect(parseJsonLines(stdout)).toEqual(Array.from({ length: 3000 }, (_, index) => createEvent(index)));
});
