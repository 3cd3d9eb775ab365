import { setImmediate } from 'node:timers/promises';
import { appendSegments, getTopicField } from '../../address/source-topics.js';
import type { JsonFieldReader } from '../../codec/json-fields.js';
import { JsonInputParser } from '../../codec/json-input.js';
import type { JsonValue } from '../../codec/json-value.js';
import { noop } from '../../common/deferred.js';
import { describeValue } from '../../common/validation.js';
import type { AdapterHost } from '../../core/adapter-host.js';
import { HttpRequestError } from './errors.js';
import type { SourceSettings } from './options.js';

/** The validated values of one request. `topics[index]` is the topic of `values[index]`. */
export interface Batch {
  readonly topics: string[];
  readonly values: JsonValue[];
}

/** The most that is parsed in one iteration of the event loop, apart from a single larger value. */
export const SLICE_BYTES = 256 << 10;

/** With these media types, a line that is an array is one value even if it is the only line. */
const JSON_LINES_TYPE = /^[^;]*(ndjson|jsonl|json-lines)/i;

function decodePathTopic(pathSuffix: string): string {
  try {
    return decodeURIComponent(pathSuffix);
  } catch (cause) {
    const message = `The topic in the path, ${describeValue(pathSuffix)}, is not valid percent-encoded UTF-8`;
    throw new HttpRequestError('malformed', message, { cause });
  }
}

/** Converts a request's path and body to messages that `publish` accepts. */
export class BatchParser {
  private largeBodiesParsed: Promise<unknown> = Promise.resolve();
  private readonly settings: SourceSettings;
  private readonly reader: JsonFieldReader;
  private readonly checkJson: (topic: string, source: JsonValue) => void;

  constructor(host: AdapterHost, settings: SourceSettings) {
    this.settings = settings;
    this.reader = host.createJsonReader(settings.stream, settings.topicField);
    this.checkJson = host.createJsonChecker(settings.stream);
  }

  /** Returns the part of `url` between the `path` option and the query, or undefined if `url` is not under `path`. */
  matchPath(url: string): string | undefined {
    const { path } = this.settings;
    const queryIndex = url.indexOf('?');
    const urlPath = queryIndex === -1 ? url : url.slice(0, queryIndex);
    if (urlPath === path) return '';
    if (!urlPath.startsWith(path) || urlPath[path.length] !== '/') return undefined;
    return urlPath.slice(path.length + 1, urlPath.endsWith('/') ? -1 : undefined);
  }

  /** Returns the topic for a result of `matchPath`, to which `topicField` is appended. */
  getBaseTopic(pathSuffix: string): string {
    const { prefix, topicField } = this.settings;
    if (pathSuffix === '' && (prefix !== '' || topicField !== undefined)) return prefix;
    if (pathSuffix.includes('/')) {
      const message = `The topic in the path, ${describeValue(pathSuffix)}, must separate its segments with dots`;
      throw new HttpRequestError('malformed', message);
    }
    return appendSegments(prefix, decodePathTopic(pathSuffix), 'The topic in the path');
  }

  parseBody(body: Buffer, baseTopic: string, contentType: string | undefined): Batch {
    const batch: Batch = { topics: [], values: [] };
    this.createParser(body, baseTopic, contentType, batch).parseSlice(Infinity);
    return batch;
  }

  /** Yields to the event loop between slices. Bodies are parsed one at a time, since values need far more memory. */
  parseLargeBody(body: Buffer, baseTopic: string, contentType: string | undefined): Promise<Batch> {
    const parsed = this.largeBodiesParsed.then(async () => {
      await setImmediate();
      const batch: Batch = { topics: [], values: [] };
      const parser = this.createParser(body, baseTopic, contentType, batch);
      while (!parser.parseSlice(SLICE_BYTES)) await setImmediate();
      return batch;
    });
    this.largeBodiesParsed = parsed.then(noop, noop);
    return parsed;
  }

  private createParser(
    body: Buffer,
    baseTopic: string,
    contentType: string | undefined,
    batch: Batch,
  ): JsonInputParser {
    const { settings, checkJson } = this;
    const { topicField } = settings;
    // Reusing a topic's string also reuses its hash in the route cache.
    const topicsByField = new Map<string, string>();
    const createTopic = (field: string): string => appendSegments(baseTopic, field, `The topic field '${topicField}'`);
    return new JsonInputParser(body, this.reader, settings, !JSON_LINES_TYPE.test(contentType ?? ''), (source) => {
      const topic =
        topicField === undefined
          ? baseTopic
          : topicsByField.getOrInsertComputed(getTopicField(source.fields, topicField), createTopic);
      checkJson(topic, source);
      batch.topics.push(topic);
      batch.values.push(source);
    });
  }
}
