// One subscriber and one publisher, in a separate process so that the broker's CPU time is measured alone.
// Reports after subscribing and warming up, and again with the number of deliveries.
import { connectAsync } from 'mqtt';
import { createPatternWorkload, formatMqttTopic } from './patterns.ts';

process.on('disconnect', () => process.exit());

const WINDOW = 250;
const [port, subscriptions, messages] = process.argv.slice(2).map(Number);
const workload = createPatternWorkload({ patterns: subscriptions, segments: 6, topics: messages });
const patterns = [...new Set(workload.patterns.map(formatMqttTopic))];
const topics = workload.topics.map(formatMqttTopic);
const connect = () => connectAsync({ host: '127.0.0.1', port, reconnectPeriod: 0 });
const [subscriber, publisher] = await Promise.all([connect(), connect()]);

let deliveries = 0;
let onMarker = () => {};
subscriber.on('message', (topic) => (topic === 'mark' ? onMarker() : deliveries++));
await subscriber.subscribeAsync('mark');
for (let start = 0; start < patterns.length; start += WINDOW) {
  await subscriber.subscribeAsync(patterns.slice(start, start + WINDOW));
}

async function publish(count: number): Promise<void> {
  for (let start = 0; start < count; start += WINDOW) {
    for (const topic of topics.slice(start, start + WINDOW)) publisher.publish(topic, '21.5');
    await new Promise<void>((resolve) => {
      onMarker = resolve;
      publisher.publish('mark', '');
    });
  }
}

await publish(messages / 2);
process.send?.('warm');
await publish(messages);
process.send?.(deliveries);
