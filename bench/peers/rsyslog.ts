// A private rsyslogd that copies UDP datagrams from a loopback port to a file, one to a line.
import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };

/**
 * The batch size, clock interval and buffers are those that rsyslog's manual gives for high rates. The direct queue
 * costs less CPU time than the worker threads of its example, and parsing is reduced to the minimum. The socket buffer, its
 * only queue, is as large as Hotrail's ring buffer if the system allows.
 */
const createConfig = (directory: string, port: number, outputPath: string) => `
global(workDirectory="${directory}" net.enableDNS="off")
global(parser.escapeControlCharactersOnReceive="off" parser.parseHostnameAndTag="off")
module(load="imudp" batchSize="128" timeRequery="8")
template(name="raw" type="string" string="%rawmsg%\\n")
input(type="imudp" address="127.0.0.1" port="${port}" rcvBufSize="32m" ruleset="copy")
ruleset(name="copy" parser="rsyslog.rfc3164" queue.type="direct") {
  action(type="omfile" file="${outputPath}" template="raw" ioBufferSize="256k" flushOnTXEnd="off")
}
`;

export function startRsyslog(directory: string, port: number, outputPath: string): ChildProcess {
  if (spawnSync('rsyslogd', ['-v'], { env }).status !== 0)
    throw new Error('This benchmark needs rsyslogd, which is missing. To install it: sudo apt-get install rsyslog');
  const configPath = join(directory, 'rsyslog.conf');
  writeFileSync(configPath, createConfig(directory, port, outputPath));
  const args = ['-n', '-f', configPath, '-i', join(directory, 'rsyslog.pid')];
  return spawn('rsyslogd', args, { env, stdio: ['ignore', 'ignore', 'inherit'] });
}
