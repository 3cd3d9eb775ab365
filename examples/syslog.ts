// A syslog receiver. Run `node examples/syslog.ts 5514`, then `logger --udp --server 127.0.0.1 --port 5514 hello`.
import { createRouter } from 'hotrail';
import { type DatagramDecoder, listenUdp } from 'hotrail/udp';

/** A header field that the sender omitted is undefined. */
export interface LogEntry {
  senderIp: string;
  time?: string;
  host?: string;
  app?: string;
  processId?: string;
  messageId?: string;
  structuredData?: string;
  text: string;
}

const FACILITIES = [
  ...'kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp audit alert clock'.split(' '),
  ...Array.from({ length: 8 }, (_, index) => `local${index}`),
];
const SEVERITIES = 'emerg alert crit err warning notice info debug'.split(' ');

const RFC_5424_HEADER =
  /^1 (?<time>\S+) (?<host>\S+) (?<app>\S+) (?<processId>\S+) (?<messageId>\S+) (?<structuredData>-|(?:\[(?:[^\\\]]|\\.)*\])+)(?: \ufeff?|$)/s;
const RFC_3164_HEADER =
  /^(?<time>[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d) (?<host>\S+) (?:(?<app>[^\s:[]+)(?:\[(?<processId>\d+)\])?: ?)?/;

/** Publishes on `facility.severity`. Without a known header, everything after the priority is the entry's text. */
export const decodeSyslog: DatagramDecoder = (bytes, publish, sender) => {
  const [, priority, content] = /^<(\d{1,3})>(.*)$/s.exec(bytes.toString().trimEnd()) ?? [];
  const facility = priority && FACILITIES[Number(priority) >> 3];
  if (!facility) throw new SyntaxError('A syslog message must begin with a priority from <0> to <191>');
  const header = RFC_5424_HEADER.exec(content) ?? RFC_3164_HEADER.exec(content);
  const fields = Object.entries(header?.groups ?? {}).filter(([, field]) => field !== undefined && field !== '-');
  const text = content.slice(header?.[0].length);
  const entry: LogEntry = { senderIp: sender.ip, ...Object.fromEntries(fields), text };
  publish(`${facility}.${SEVERITIES[Number(priority) & 7]}`, entry);
};

if (import.meta.main) {
  const router = createRouter();
  router.subscribe('syslog.*', ({ topic, value }) => console.log(topic, JSON.stringify(value)));
  const port = Number(process.argv[2] ?? 5514);
  const listener = await listenUdp(router, { port, prefix: 'syslog', decode: decodeSyslog });
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => router.close());
  console.log(`Listening on udp://${listener.ip}:${listener.port}`);
}
