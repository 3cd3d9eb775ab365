// Baseline pub and sub commands built on ioredis: plain-pub-sub.ts pub|sub URL CHANNEL [COUNT]
import { createInterface } from 'node:readline';
import { Redis } from 'ioredis';

const PIPELINE_LENGTH = 1000;
const [command, url, topic, count] = process.argv.slice(2);
const redis = new Redis(url);

async function pub(): Promise<void> {
  let pipeline = redis.pipeline();
  for await (const line of createInterface({ input: process.stdin })) {
    pipeline.publish(topic, JSON.stringify({ topic, value: JSON.parse(line), timestamp: Date.now() * 1000 }));
    if (pipeline.length < PIPELINE_LENGTH) continue;
    await pipeline.exec();
    pipeline = redis.pipeline();
  }
  await pipeline.exec();
  redis.disconnect();
}

async function sub(): Promise<void> {
  let receivedCount = 0;
  let lines = '';
  const print = () => {
    process.stdout.write(lines);
    lines = '';
  };
  redis.on('message', (_, text) => {
    if (lines === '') setImmediate(print);
    lines += `${text}\n`;
    if (++receivedCount === Number(count)) redis.disconnect();
  });
  await redis.subscribe(topic);
  console.error('Subscribed');
}

await (command === 'pub' ? pub() : sub());
