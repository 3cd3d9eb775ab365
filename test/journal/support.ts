import { lwes } from 'hotrail';

/** Encodes one entry independently of the writer. `address` is in the order of the file. */
export function entry(datagram: Buffer, time = 1_240_444_557_864, address = [3, 2, 1, 10]): Buffer {
  const header = Buffer.alloc(22);
  header.writeUInt16BE(datagram.length);
  header.writeBigInt64BE(BigInt(time), 2);
  header.set(address, 10);
  header.writeUInt16BE(54_485, 14);
  header.writeUInt16BE(7, 16);
  return Buffer.concat([header, datagram]);
}

export const createDatagrams = (count: number) =>
  Array.from({ length: count }, (_, n) => lwes.encode(n % 2 ? 'Odd' : 'Even', { n, text: `item ${Math.sin(n)}` }));

export const createJournalBytes = (datagrams: Buffer[]) => Buffer.concat(datagrams.map((datagram) => entry(datagram)));

export async function readAll(source, options?) {
  const records = [];
  let error;
  try {
    for await (const record of lwes.readJournal(source, options)) records.push(record);
  } catch (thrown) {
    error = thrown;
  }
  return { records, error, bytes: Buffer.concat(records.map((record) => record.bytes)) };
}
