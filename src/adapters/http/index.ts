export { HttpListenError, HttpRequestError, type RejectionReason } from './errors.js';
export { createHttpHandler, type HttpHandler } from './handler.js';
export { type HttpListener, listenHttp } from './listener.js';
export type { HttpHandlerOptions, HttpLimits, HttpListenOptions } from './options.js';
export type { HttpStats } from './stats.js';
