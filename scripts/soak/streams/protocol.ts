// What the fault test and its node processes exchange.

export const KEY_COUNT = 32;
export const SINK_ERROR_CODE = 'SINK_UNAVAILABLE';

export interface Payload {
  readonly producer: number;
  /** Counts from 0 for each producer. */
  readonly sequence: number;
  /** `sequence` modulo `KEY_COUNT`. */
  readonly key: number;
  readonly publishTime: number;
}

export type NodeEvent =
  | ({ type: 'handled'; id: string; partition: number } & Payload)
  | { type: 'confirmed'; count: number }
  | { type: 'error'; code: string; message: string };

/** One line of the journal. All nodes append to one file, which orders their events and survives SIGKILL. */
export type JournalEntry = NodeEvent & { node: number; time: number };

export type Command = 'getInfo' | 'failSink' | 'runLongCall' | 'stopProducing' | 'close';
