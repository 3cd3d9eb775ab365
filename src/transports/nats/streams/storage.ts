import type { StreamConfig, StreamInfo } from '@nats-io/jetstream';
import { noop } from '../../../common/deferred.js';
import { type LogConfig, StreamError, type StreamLog, type StreamStorage } from '../../stream-log.js';
import { type JetStreamApi, JetStreamRunner, type SessionSource } from './client.js';
import { ApiCode, hasApiCode, toStreamError } from './errors.js';
import {
  createLayout,
  decodeName,
  getDocumentStream,
  getRecordStreamPrefix,
  ID_HASH_LENGTH,
  type Layout,
  parseConfig,
  serializeConfig,
} from './layout.js';
import { JetStreamLog, toServerLimit } from './log.js';

/** The `max_bytes` of a document stream, in an account that requires one. Elsewhere it reserves no storage. */
const MAX_DOCUMENT_STREAM_BYTES = 8 << 20;

/** Returns `undefined` if a stream of that name exists with another configuration. */
async function addStream(
  api: JetStreamApi,
  settings: Partial<StreamConfig> & { name: string },
): Promise<StreamInfo | undefined> {
  try {
    return await api.manager.streams.add({ storage: 'file', discard: 'new', ...settings });
  } catch (error) {
    if (hasApiCode(error, ApiCode.NAME_IN_USE)) return undefined;
    throw error;
  }
}

async function deleteStream(api: JetStreamApi, stream: string): Promise<boolean> {
  try {
    return await api.manager.streams.delete(stream);
  } catch (error) {
    if (hasApiCode(error, ApiCode.STREAM_NOT_FOUND)) return false;
    throw error;
  }
}

async function addDocumentStream(api: JetStreamApi, layout: Layout, config: LogConfig): Promise<StreamInfo> {
  const settings = {
    name: layout.documentStream,
    description: serializeConfig(config),
    subjects: [`${layout.documentPrefix}*`, `${layout.checkpointPrefix}*`],
    num_replicas: config.replicas ?? 1,
    discard: 'old' as const,
    // A full account removes a write after it has displaced the oldest revision, which must not be the only one.
    max_msgs_per_subject: 2,
  };
  const info = await addStream(api, settings).catch((error) => {
    if (!hasApiCode(error, ApiCode.MAX_BYTES_REQUIRED)) throw error;
    return addStream(api, { ...settings, discard: 'new', max_bytes: MAX_DOCUMENT_STREAM_BYTES });
  });
  return info ?? api.manager.streams.info(layout.documentStream);
}

async function addRecordStream(api: JetStreamApi, layout: Layout, config: LogConfig): Promise<StreamInfo> {
  const subject = `${layout.recordPrefix}*`;
  const info = await addStream(api, {
    name: layout.recordStream,
    subjects: [subject],
    num_replicas: config.replicas ?? 1,
    max_bytes: toServerLimit(config.maxBytes),
    allow_direct: true,
    republish: { src: `${layout.recordPrefix}>`, dest: `${layout.noticePrefix}>`, headers_only: true },
  }).catch(async (error) => {
    // The server checks its free storage first, so it may count a concurrent creator's reservation against this one.
    const existing = await api.findStream(layout.recordStream);
    if (existing) return existing;
    throw error;
  });
  return info ?? api.manager.streams.info(layout.recordStream);
}

/**
 * The streams under one subject prefix. Each is two JetStream streams, so that documents stay writable when records
 * are at their limit. The document stream holds the config, and is created first and deleted first.
 */
export class JetStreamStorage implements StreamStorage {
  private readonly runner: JetStreamRunner;

  constructor(
    getSession: SessionSource,
    private readonly root: string,
    private readonly report: (error: Error) => void,
  ) {
    this.runner = new JetStreamRunner(getSession);
  }

  open(name: string, newConfig?: LogConfig): Promise<StreamLog | undefined> {
    return this.runner.run(name, async (api) => {
      let documents = await api.findStream(getDocumentStream(this.root, name));
      if (!documents) {
        if (!newConfig) return undefined;
        documents = await addDocumentStream(api, createLayout(this.root, name, newConfig.id), newConfig);
      }
      const config = parseConfig(name, documents.config.description);
      const layout = createLayout(this.root, name, config.id);
      let records = await api.findStream(layout.recordStream);
      if (!records && documents.state.last_seq > 0) {
        // A new record stream would reuse positions that groups have already passed.
        const message = `Stream '${name}' has lost its JetStream stream ${layout.recordStream}; delete it to create it again`;
        throw new StreamError('ERR_STREAM_CORRUPT', name, message);
      }
      records ??= await addRecordStream(api, layout, config).catch(async (error) => {
        // A config that the server rejects must not remain, or no other could be tried.
        const isRejected = toStreamError(name, error, true).code !== 'ERR_STREAM_UNAVAILABLE';
        if (isRejected) await deleteStream(api, layout.documentStream).catch(noop);
        throw error;
      });
      const { maxPayloadBytes } = api.session;
      return new JetStreamLog(this.runner, layout, config, records.config.max_bytes, maxPayloadBytes, this.report);
    });
  }

  async list(): Promise<string[]> {
    const prefix = getDocumentStream(this.root, '');
    const streams = await this.runner.run('*', (api) => this.listStreams(api, prefix));
    return streams.map((stream) => decodeName(stream.slice(prefix.length)));
  }

  delete(name: string): Promise<boolean> {
    return this.runner.run(name, async (api) => {
      const prefix = getRecordStreamPrefix(this.root, name);
      // Includes any record stream that an interrupted deletion left.
      const recordStreams = (await this.listStreams(api, prefix)).filter(
        (stream) => stream.length === prefix.length + ID_HASH_LENGTH,
      );
      const existed = await deleteStream(api, getDocumentStream(this.root, name));
      for (const stream of recordStreams) await deleteStream(api, stream);
      return existed;
    });
  }

  async close(): Promise<void> {}

  private async listStreams(api: JetStreamApi, prefix: string): Promise<string[]> {
    return (await Array.fromAsync(api.manager.streams.names())).filter((stream) => stream.startsWith(prefix));
  }
}
