// Baseline stream commands built on Redis Streams: plain-stream-commands.ts pub|read|consume URL KEY
import { fdatasyncSync, fstatSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { Redis } from 'ioredis';

type Entry = [id: string, fields: string[]];

const BATCH_SIZE = 1000;
const [command, url, key] = process.argv.slice(2);
const redis = new Redis(url);

function printEntries(entries: Entry[]): Promise<unknown> {
  const lines = entries.map(([id, fields]) => `{"id":"${id}","value":${fields[1]}}\n`);
  return new Promise((resolve) => process.stdout.write(lines.join(''), resolve));
}

async function pub(): Promise<void> {
  let pipeline = redis.pipeline();
  for await (const line of createInterface({ input: process.stdin })) {
    JSON.parse(line);
    pipeline.xadd(key, '*', 'value', line);
    if (pipeline.length < BATCH_SIZE) continue;
    await pipeline.exec();
    pipeline = redis.pipeline();
  }
  await pipeline.exec();
}

async function read(): Promise<void> {
  for (let start = '-'; ;) {
    const entries = await redis.xrange(key, start, '+', 'COUNT', BATCH_SIZE);
    if (entries.length === 0) return;
    await printEntries(entries);
    start = `(${entries[entries.length - 1][0]}`;
  }
}

async function consume(): Promise<void> {
  await redis.xgroup('CREATE', key, 'archive', '0');
  while (true) {
    const reply = await redis.xreadgroup('GROUP', 'archive', 'only', 'COUNT', BATCH_SIZE, 'STREAMS', key, '>');
    if (reply === null) return;
    const [[, entries]] = reply as [string, Entry[]][];
    await printEntries(entries);
    if (fstatSync(1).isFile()) fdatasyncSync(1);
    await redis.xack(key, 'archive', ...entries.map(([id]) => id));
  }
}

const COMMANDS: Record<string, () => Promise<void>> = { pub, read, consume };
await COMMANDS[command]();
redis.disconnect();
