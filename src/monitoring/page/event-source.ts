// Reads the events of a config through `hotrail/client`.

import { type ClientOptions, connectGateway } from './client.js';
import type { Config } from './config-fields.js';
import type { EventRecord } from './event-row.js';

const RECEIPT_TIME = 'ReceiptTime';

const needsReceiptTime = (attributes: string[]): boolean => attributes.length > 0 && !attributes.includes(RECEIPT_TIME);

export async function* readEvents(
  config: Config,
  options: Omit<ClientOptions<unknown>, 'parseBatch'>,
): AsyncGenerator<EventRecord> {
  const url = new URL('.', location.href);
  if ('subscribe' in config) {
    for await (const item of connectGateway(url, { ...options, subscribe: config.subscribe })) {
      const { topic, timestamp, retained, value, error, headers, type } = item;
      const metadata = { ...(headers && { headers }), ...(type !== undefined && { type }) };
      const content = error === undefined ? value : { error };
      yield { time: timestamp / 1000, name: topic, isRetained: retained, content, metadata, item };
    }
    return;
  }
  // The receipt time is always requested, for the time column, and removed unless the user chose it.
  const { ip, port, filters } = config;
  const entries = Object.entries(config.requests);
  const addsReceiptTime = entries.some(([, attributes]) => needsReceiptTime(attributes));
  const requests = Object.fromEntries(
    entries.map(([name, keys]) => [name, addsReceiptTime ? [...keys, RECEIPT_TIME] : keys]),
  );
  for await (const item of connectGateway(url, { ...options, channel: { ip, port }, requests, filters })) {
    const time = Number(item.attrs[RECEIPT_TIME]);
    if (addsReceiptTime) delete item.attrs[RECEIPT_TIME];
    yield { time, name: item.name, isRetained: false, content: item.attrs, metadata: {}, item };
  }
}
