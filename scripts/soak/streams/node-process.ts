import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import type { Command } from './protocol.ts';

const REPLY_TIMEOUT_MS = 60_000;

/** Controls one process that runs node.ts. It takes one command at a time. */
export class NodeProcess {
  readonly number: number;
  readonly ready: Promise<unknown>;
  private readonly child: ChildProcess;
  private readonly exited: Promise<unknown>;

  constructor(number: number, location: string, journalPath: string) {
    this.number = number;
    this.child = fork(new URL('node.ts', import.meta.url), [String(number), location, journalPath], { execArgv: [] });
    // A stopped process cannot notice that its parent has exited.
    const killChild = () => this.child.kill('SIGKILL');
    process.on('exit', killChild);
    this.exited = once(this.child, 'exit').finally(() => process.off('exit', killChild));
    this.ready = this.waitForReply('start');
  }

  /** The exit code or the signal, or null while the process runs. */
  get exitStatus(): number | string | null {
    return this.child.exitCode ?? this.child.signalCode;
  }

  runCommand<Result>(command: Command): Promise<Result> {
    this.child.send(command);
    return this.waitForReply(command);
  }

  sendSignal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }

  async kill(): Promise<void> {
    this.sendSignal('SIGKILL');
    await this.exited;
  }

  private waitForReply<Result>(command: string): Promise<Result> {
    const { child, number } = this;
    const { promise, resolve, reject } = Promise.withResolvers<Result>();
    const onExit = () => reject(new Error(`Node ${number} exited with ${this.exitStatus} during '${command}'`));
    const onTimeout = () => reject(new Error(`Node ${number} did not finish '${command}' in ${REPLY_TIMEOUT_MS} ms`));
    const timer = setTimeout(onTimeout, REPLY_TIMEOUT_MS);
    child.once('exit', onExit).once('message', (reply) => resolve((reply as { result: Result }).result));
    return promise.finally(() => {
      clearTimeout(timer);
      child.off('exit', onExit);
    });
  }
}
