import { headers as createHeaders, type MsgHdrs } from '@nats-io/transport-node';
import { StreamError } from '../../stream-log.js';
import type { JetStreamApi } from './client.js';
import type { Layout } from './layout.js';

const HEADER_NAME = 'Hotrail-Sequence';
const MAX_CONCURRENT_FILLERS = 256;

/**
 * Keeps the sequence numbers of a record stream from being reused. An unreplicated server that loses its latest records
 * in a power failure would assign their numbers again, and a group that had passed them would skip the new records.
 */
export class SequenceGuard {
  /** The highest sequence that this node has seen in the record stream. */
  private highestSequence = 0;
  private check: { api: JetStreamApi; done: Promise<void> } | undefined = undefined;

  constructor(
    private readonly layout: Layout,
    private readonly report: (error: Error) => void,
  ) {}

  observe(sequence: number): void {
    if (sequence > this.highestSequence) this.highestSequence = sequence;
  }

  /** The headers of a document, from which a later process learns the sequences that groups may have passed. */
  createDocumentHeaders(): MsgHdrs {
    const headers = createHeaders();
    headers.set(HEADER_NAME, String(this.highestSequence));
    return headers;
  }

  /** Resolves when the stream's next sequence is unused. It asks the server once per session, and after `invalidate`. */
  verify(api: JetStreamApi): Promise<void> {
    if (this.check?.api !== api) this.check = { api, done: this.skipLostSequences(api) };
    return this.check.done;
  }

  /** Call after a failure, because the stream's server can restart while the session's server does not. */
  invalidate(): void {
    this.check = undefined;
  }

  private async skipLostSequences(api: JetStreamApi): Promise<void> {
    const { name, recordStream, recordPrefix } = this.layout;
    await this.observeDocuments(api);
    const { highestSequence } = this;
    let lastSequence = (await api.manager.streams.info(recordStream)).state.last_seq;
    if (lastSequence < highestSequence) {
      const reason = `JetStream lost the confirmed records ${lastSequence + 1} to ${highestSequence} of stream '${name}', as in a power failure`;
      this.report(new StreamError('ERR_STREAM_CORRUPT', name, reason));
    }
    // JetStream can advance a sequence only by storing a message, or by deleting every message.
    const subject = `${recordPrefix}filler`;
    while (lastSequence < highestSequence) {
      const length = Math.min(highestSequence - lastSequence, MAX_CONCURRENT_FILLERS);
      const sequences = await Promise.all(Array.from({ length }, () => api.publish(recordStream, subject, '')));
      await api.manager.streams.purge(recordStream, { filter: subject });
      lastSequence = Math.max(...(sequences as number[]));
    }
    this.observe(lastSequence);
  }

  private async observeDocuments(api: JetStreamApi): Promise<void> {
    const { documentStream, documentPrefix } = this.layout;
    const { state } = await api.manager.streams.info(documentStream, { subjects_filter: `${documentPrefix}*` });
    const subjects = Object.keys(state.subjects ?? {});
    for (const document of await Promise.all(subjects.map((subject) => api.getLast(documentStream, subject)))) {
      this.observe(Number(document?.header?.get(HEADER_NAME)));
    }
  }
}
