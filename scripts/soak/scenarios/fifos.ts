// FIFO clients that connect, stall and disconnect, on two AutoRouters linked by TCP. The remote one restarts periodically.
import { closeSync, constants, existsSync, openSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { type AutoRouter, startAutoRouter } from 'hotrail/autorouter';
import { freeTcpPort } from '../../../bench/harness/brokers.ts';
import { SequenceChecker, sum, waitUntil } from '../assertions.ts';
import { repeat, type Scenario } from '../round.ts';
import { getErrorCode, type TestCluster } from '../test-cluster.ts';

const MESSAGES_PER_TICK = 5;
const PADDING = 'x'.repeat(400);

/** Writes up to PIPE_BUF bytes are atomic, so false means that the FIFO was full and nothing was written. */
function tryWriteCommand({ dir }: AutoRouter, text: string): boolean {
  const fd = openSync(join(dir, 'router'), constants.O_WRONLY | constants.O_NONBLOCK);
  try {
    return writeSync(fd, text) > 0;
  } catch (error) {
    if (getErrorCode(error) !== 'EAGAIN') throw error;
    return false;
  } finally {
    closeSync(fd);
  }
}

const writeCommand = (autoRouter: AutoRouter, text: string) =>
  waitUntil(
    () => tryWriteCommand(autoRouter, text),
    () => `${autoRouter.node} does not read its FIFO`,
  );

async function connect(autoRouter: AutoRouter, name: string, method = 'CONNECT', tokens = '') {
  const path = join(autoRouter.dir, name);
  const waitForExistence = (expected: boolean) =>
    waitUntil(
      () => existsSync(path) === expected,
      () => `${path} was not ${expected ? 'created' : 'deleted'}`,
    );
  await writeCommand(autoRouter, `|router|event|${method}|${name}|${tokens}\n`);
  await waitForExistence(true);
  const socket = new Socket({ fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), writable: false });
  const client = { socket, arrivals: new SequenceChecker(`The FIFO ${name}`), bounces: 0, leave: disconnect };
  createInterface({ input: socket }).on('line', (line) => {
    const number = /\|JSON\|(\d+)\|/.exec(line)?.[1];
    if (number !== undefined) client.arrivals.add(Number(number));
    else if (line.includes('%TARGET')) client.bounces++;
  });
  async function disconnect(): Promise<void> {
    await writeCommand(autoRouter, `|router|event|DISCONNECT|${name}|\n`);
    await waitForExistence(false);
    socket.destroy();
  }
  return client;
}

export async function startFifoScenario(cluster: TestCluster): Promise<Scenario> {
  const startRemote = (port: number) =>
    startAutoRouter(cluster.peer, { dir: join(cluster.directory, 'far'), node: 'far', listen: `127.0.0.1:${port}` });
  const port = await freeTcpPort();
  let remote = await startRemote(port);
  const peers = { far: `127.0.0.1:${port}` };
  const local = await startAutoRouter(cluster.hub, {
    dir: join(cluster.directory, 'near'),
    node: 'near',
    peers,
    maxQueuedBytes: 1 << 17,
  });
  const writer = await connect(local, 'writer');
  cluster.cleanups.push(writer.leave);
  const closedTotals = { local: 0, linked: 0, subscribed: 0, stalled: 0 };
  let [sent, malformedCount] = [0, 0];

  async function restartRemote(): Promise<void> {
    await remote.close();
    await waitUntil(
      () => local.stats().links === 0,
      () => 'The TCP link is still open after the remote router closed',
    );
    remote = await startRemote(port);
  }

  return async (round) => {
    if (round.number % 4 === 3) await restartRemote();
    const getClientName = (role: string) => `${role}${round.number}`;
    const clients = {
      local: await connect(local, getClientName('local')),
      linked: await connect(remote, getClientName('linked')),
      subscribed: await connect(local, getClientName('subscribed'), 'SUBSCRIBE', `|TOPIC|pipe.${round.number}|`),
      stalled: await connect(local, getClientName('stalled')),
    };
    function send(): void {
      const formatEvent = (target: string, tokens = '') => `|${target}|event|DATA|writer||JSON|${sent}|${tokens}\n`;
      const text =
        formatEvent(getClientName('local')) +
        formatEvent(`${getClientName('linked')}@far`) +
        formatEvent(getClientName('stalled'), `|PADDING|${PADDING}|`) +
        `|router|event|PUBLISH|writer||TOPIC|pipe.${round.number}||JSON|${sent}|\n`;
      if (tryWriteCommand(local, text)) sent++;
    }
    clients.stalled.socket.pause();
    await Promise.all([
      round.runEachTick(() => repeat(MESSAGES_PER_TICK, send)),
      round.waitForRandomTime(0.5, 1).then(() => clients.stalled.socket.resume()),
      round
        .waitForRandomTime(0, 1)
        .then(() => writeCommand(local, '|local|shout|DATA|writer|||\n').then(() => malformedCount++)),
    ]);
    const countReceived = (role: keyof typeof closedTotals) => closedTotals[role] + clients[role].arrivals.count;
    await cluster.waitForEqualSums('FIFO clients', () => [
      { sent: 4 * sent },
      {
        local: countReceived('local'),
        linked: countReceived('linked'),
        subscribed: countReceived('subscribed'),
        stalled: countReceived('stalled'),
        overflow: local.stats().undelivered.overflow,
      },
    ]);
    await cluster.waitForEqualSums('FIFO bounces', () => [
      { undelivered: sum(local.stats().undelivered) },
      { bounced: writer.bounces },
    ]);
    await cluster.waitForEqualSums('malformed FIFO messages', () => [
      { sent: malformedCount },
      { malformed: sum(local.stats().malformed) },
    ]);
    for (const role of Object.keys(closedTotals) as (keyof typeof closedTotals)[]) {
      closedTotals[role] = countReceived(role);
      await clients[role].leave();
    }
  };
}
