// JSON over HTTP into a durable log or a function, as an experienced programmer would write it with Fastify.
import type { AddressInfo } from 'node:net';
import { gunzipSync } from 'node:zlib';
import type { Attributes } from './stream-logs.ts';

export interface IngestServer {
  port: number;
  close(): Promise<unknown>;
}

/** Accepts an array or JSON Lines, and responds when `append` has finished. */
export async function startFastifyIngest(append: (values: Attributes[]) => unknown): Promise<IngestServer> {
  const app = (await import('fastify')).default({ bodyLimit: 4 << 20 });
  app.addContentTypeParser('application/x-ndjson', { parseAs: 'buffer' }, ({ headers }, body, done) => {
    const text = String(headers['content-encoding'] === 'gzip' ? gunzipSync(body) : body);
    const lines = text.split('\n').filter(Boolean);
    done(
      null,
      lines.map((line) => JSON.parse(line)),
    );
  });
  app.post<{ Body: Attributes[] }>('/events/:topic', async ({ body }, reply) => {
    await append(body);
    reply.code(202);
    return { accepted: body.length };
  });
  await app.listen({ host: '127.0.0.1', port: 0 });
  return { port: (app.server.address() as AddressInfo).port, close: () => app.close() };
}
