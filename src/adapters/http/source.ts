import type { IncomingMessage, ServerResponse } from 'node:http';
import { formatEndpoint, unmapIpv4 } from '../../common/endpoint.js';
import { ErrorThrottle } from '../../common/error-throttle.js';
import { ClosedError } from '../../common/errors.js';
import type { AccessSettings } from '../../common/http/server-options.js';
import { describeValue } from '../../common/validation.js';
import { WaitGroup } from '../../common/wait-group.js';
import { type AdapterHost, completesWithin, getAdapterHost } from '../../core/adapter-host.js';
import type { Router } from '../../core/public.js';
import { BatchParser, SLICE_BYTES } from './batch-parser.js';
import { BatchPublisher, type PublishResult } from './batch-publisher.js';
import { BodyReader, REQUEST_OVERHEAD_BYTES } from './body-reader.js';
import { decompressBody } from './decompress.js';
import {
  createBodySizeError,
  createUnavailableError,
  HttpRequestError,
  type RejectionReason,
  toValidationError,
} from './errors.js';
import {
  type FastifyReply,
  type FastifyRequest,
  getConsumedBody,
  getUrl,
  isFastifyRequest,
  type NodeRequest,
} from './frameworks.js';
import type { SourceSettings } from './options.js';
import { authorizeRequest } from './request-access.js';
import { sendAccepted, sendError, sendPreflight } from './responses.js';
import { createStats, HTTP_METRICS, type HttpStats } from './stats.js';

/** How long `close` waits for bodies that are still arriving, and then for responses that are still being sent. */
export const CLOSE_GRACE_MS = 1000;
const REPORTED_REASONS: RejectionReason[] = ['malformed', 'size', 'encoding', 'timeout'];

/** Validates requests, publishes their values and responds. */
export class HttpSource {
  private readonly counters = createStats();
  private readonly requests = new WaitGroup();
  private readonly reportThrottle = new ErrorThrottle({ maxPerInterval: 16, intervalMs: 10_000 });
  private readonly host: AdapterHost;
  private readonly settings: SourceSettings;
  private readonly access: AccessSettings;
  private readonly reader: BodyReader;
  private readonly parser: BatchParser;
  private readonly publisher: BatchPublisher;
  private readonly detach: () => void;
  private readonly closeServer: ((drained: Promise<void>) => Promise<void>) | undefined;
  private closed: Promise<void> | undefined = undefined;
  /** Set when the grace period of `close` has ended. */
  private closedError: HttpRequestError | undefined = undefined;

  /** `closeServer` is called when closing begins, with a promise that resolves when every request has its response. */
  constructor(
    router: Router,
    settings: SourceSettings,
    access: AccessSettings,
    closeServer?: HttpSource['closeServer'],
  ) {
    this.host = getAdapterHost(router);
    this.settings = settings;
    this.access = access;
    this.closeServer = closeServer;
    this.reader = new BodyReader(settings, this.counters);
    this.parser = new BatchParser(this.host, settings);
    this.publisher = new BatchPublisher(this.host, settings, this.counters);
    this.detach = this.host.attach({
      name: 'http',
      metrics: HTTP_METRICS,
      stats: () => this.getStats(),
      close: () => this.close(),
    });
  }

  getStats(): HttpStats {
    return { ...this.counters, rejected: { ...this.counters.rejected }, pending: this.requests.count };
  }

  /** Calls `next`, if it is given, for a request that is not under the `path` option. */
  handleRequest(request: NodeRequest | FastifyRequest, reply: ServerResponse | FastifyReply, next?: () => void): void {
    const { parser } = this;
    const pathSuffix = parser.matchPath(getUrl(request, true)) ?? parser.matchPath(getUrl(request, false));
    if (pathSuffix === undefined && typeof next === 'function') next();
    else if (!isFastifyRequest(request)) this.startResponse(request, reply as ServerResponse, request, pathSuffix);
    else {
      (reply as FastifyReply).hijack();
      this.startResponse(request.raw, (reply as FastifyReply).raw, request, pathSuffix);
    }
  }

  close(): Promise<void> {
    this.closed ??= this.closeInOrder();
    return this.closed;
  }

  private async closeInOrder(): Promise<void> {
    const drained = this.drainRequests();
    await (this.closeServer?.(drained) ?? drained);
    await this.publisher.close();
    this.detach();
  }

  private async drainRequests(): Promise<void> {
    const idle = this.requests.waitForIdle();
    if (idle) await completesWithin(CLOSE_GRACE_MS, idle);
    this.closedError = createUnavailableError(new ClosedError('The HTTP source'));
    this.reader.abortReads(this.closedError);
    await this.requests.waitForIdle();
  }

  private startResponse(...parameters: Parameters<HttpSource['respond']>): void {
    const tracer = this.host.getTracer();
    if (tracer === undefined) void this.respond(...parameters);
    else tracer.continueHttpTrace(parameters[0].headers, () => void this.respond(...parameters));
  }

  private async respond(
    request: IncomingMessage,
    response: ServerResponse,
    frameworkRequest: NodeRequest | FastifyRequest,
    pathSuffix: string | undefined,
  ): Promise<void> {
    let result: PublishResult | undefined;
    let isReserved = false;
    this.requests.add(1);
    try {
      authorizeRequest(this.access, request, response);
      if (request.method === 'OPTIONS' && pathSuffix !== undefined) return sendPreflight(response);
      const baseTopic = this.getBaseTopic(request, pathSuffix);
      this.checkAvailable();
      this.reader.reserveBytes(REQUEST_OVERHEAD_BYTES);
      isReserved = true;
      result = await (request.readableEnded
        ? this.publishBody(request, baseTopic, getConsumedBody(frameworkRequest, request), undefined)
        : this.reader
            .read(request)
            .then((body) => body && this.publishBody(request, baseTopic, body, request.headers['content-encoding'])));
    } catch (error) {
      result = { acceptedCount: 0, error: toValidationError(error) };
    } finally {
      if (isReserved) this.reader.releaseBytes(REQUEST_OVERHEAD_BYTES);
      // Those who wait for it resume in a later microtask, after the response has been written.
      this.requests.add(-1);
    }
    if (result === undefined) this.counters.aborted++;
    else this.sendResult(request, response, result);
  }

  private getBaseTopic({ method, url }: IncomingMessage, pathSuffix: string | undefined): string {
    if (pathSuffix === undefined) {
      const urlPath = describeValue(url?.split('?', 1)[0]);
      throw new HttpRequestError('path', `The path must be ${this.settings.path}/TOPIC, not ${urlPath}`);
    }
    if (method !== 'POST') throw new HttpRequestError('method', `The method must be POST, not ${method}`);
    return this.parser.getBaseTopic(pathSuffix);
  }

  private checkAvailable(): void {
    if (this.closedError !== undefined) throw this.closedError;
    this.publisher.checkCapacity();
  }

  private publishBody(
    { headers }: IncomingMessage,
    baseTopic: string,
    body: Buffer,
    contentEncoding: string | undefined,
  ): PublishResult | Promise<PublishResult> {
    const { maxBodyBytes } = this.settings;
    this.checkAvailable();
    if (body.length > maxBodyBytes) throw createBodySizeError(maxBodyBytes);
    const text = decompressBody(body, contentEncoding, maxBodyBytes);
    const contentType = headers['content-type'];
    if (text.length <= SLICE_BYTES) return this.publisher.publish(this.parser.parseBody(text, baseTopic, contentType));
    const byteCount = text.length;
    this.reader.reserveBytes(byteCount);
    return this.parser
      .parseLargeBody(text, baseTopic, contentType)
      .finally(() => this.reader.releaseBytes(byteCount))
      .then((batch) => {
        this.checkAvailable();
        return this.publisher.publish(batch);
      });
  }

  private sendResult(
    request: IncomingMessage,
    response: ServerResponse,
    { acceptedCount, error }: PublishResult,
  ): void {
    const { counters } = this;
    if (error === undefined) counters.accepted++;
    else if (acceptedCount > 0) counters.unconfirmed++;
    else counters.rejected[error.reason]++;
    if (error !== undefined && REPORTED_REASONS.includes(error.reason)) this.reportRejection(request, error);
    // The server's own middleware may have responded, for example at its timeout.
    if (response.headersSent) return;
    if (this.closed !== undefined) response.setHeader('Connection', 'close');
    if (error === undefined) sendAccepted(response, acceptedCount);
    else sendError(response, error, acceptedCount);
  }

  private reportRejection({ socket }: IncomingMessage, { reason, message, line, cause }: HttpRequestError): void {
    const ip = socket.remoteAddress && unmapIpv4(socket.remoteAddress);
    if (!this.reportThrottle.allow(`${ip} ${reason}`)) return;
    const sender = ip && formatEndpoint(ip, socket.remotePort as number);
    const text = `HTTP request from ${sender ?? 'an unknown address'} rejected: ${message}`;
    this.host.report(Object.assign(new HttpRequestError(reason, text, { cause }), { line, sender }));
  }
}
