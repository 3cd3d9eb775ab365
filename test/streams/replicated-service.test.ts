import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { DatabaseSync } from 'node:sqlite';
import { promisify } from 'node:util';
import { lwes } from 'hotrail';
import { expect, onTestFinished, test } from 'vitest';
import { freeTcpPort, hasBroker } from '../../bench/harness/brokers.ts';
import { createTemporaryDirectory } from '../support/directory.js';
import { startTestBroker } from '../support/servers.js';
import { waitUntil } from '../support/wait-until.js';

async function startReplica(flags: string[]) {
  const child = spawn(process.execPath, ['examples/replicated-service.ts', '--monitoring-port', '0', ...flags]);
  onTestFinished(() => void child.kill('SIGKILL'));
  const replica = { child, exited: once(child, 'close'), stderr: '' };
  child.stderr.on('data', (text) => {
    replica.stderr += text;
  });
  const [line] = await once(createInterface({ input: child.stdout }), 'line');
  return Object.assign(replica, JSON.parse(line));
}

for (const brokerName of ['redis', 'nats'] as const) {
  test.skipIf(!hasBroker(brokerName))(
    `on ${brokerName}, the example stores each event once across a sink outage and a shutdown, and dead-letters invalid rows`,
    async () => {
      const broker = await startTestBroker(brokerName, brokerName === 'nats' ? 'jetstream { store_dir: "." }' : '');
      const databasePath = join(createTemporaryDirectory(), 'events.db');
      const flags = ['--transport', broker.url, '--database', databasePath, '--port', String(await freeTcpPort())];
      const [first, second] = await Promise.all([startReplica(flags), startReplica(flags)]);
      using database = new DatabaseSync(databasePath, { timeout: 5000 });
      const readIds = () =>
        database
          .prepare('SELECT id FROM events ORDER BY id')
          .all()
          .map(({ id }) => id);
      async function postEvents(body: string) {
        const request = { method: 'POST', body, headers: { connection: 'close' } };
        expect((await fetch(`${second.eventsUrl}/ad.click`, request)).status).toBe(202);
      }
      async function runStreamCommand(...args: string[]) {
        const command = ['dist/cli/main.js', 'stream', ...args, '--transport', broker.url];
        return promisify(execFile)(process.execPath, command);
      }

      database.exec("CREATE TRIGGER outage BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'sink outage'); END");
      await postEvents('{"eventId":"a","user":"ann","count":9007199254740993} {"eventId":"invalid"}');
      await waitUntil(() => expect(first.stderr + second.stderr).toContain('sink outage'));
      first.child.kill('SIGTERM');
      expect(await first.exited).toEqual([0, null]);
      database.exec('DROP TRIGGER outage');

      await postEvents('{"eventId":"a","user":"ann"} {"eventId":"b","user":"bob"}');
      const emitter = await lwes.createEmitter({ port: second.port });
      emitter.emit('Ad::View', { eventId: 'c', user: 'cy' });
      await emitter.close();
      await waitUntil(() => expect(readIds()).toEqual(['a', 'b', 'c']));
      expect((await fetch(`${second.monitoringUrl}/healthz`)).status).toBe(200);
      await waitUntil(async () => {
        const metrics = await (await fetch(`${second.monitoringUrl}/metrics`)).text();
        expect(metrics).toMatch(/^hotrail_streams_appended_total\{stream="events-failed"\} 1$/m);
      });
      second.child.kill('SIGTERM');
      expect(await second.exited).toEqual([0, null]);

      await runStreamCommand('redrive', 'events-failed');
      const { stdout } = await runStreamCommand('read', 'events');
      expect(stdout.match(/"invalid"/g)).toHaveLength(2);
    },
    60_000,
  );
}
