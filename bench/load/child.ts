import { fork } from 'node:child_process';

export interface Child<Request, Reply> {
  /** The first message that the child sent. */
  readyMessage: unknown;
  request(request: Request): Promise<Reply>;
  close(): void;
}

/** Starts a script that calls `serveParent`. Only one request may be in flight. */
export async function startChild<Request, Reply>(
  script: URL,
  args: string[],
  env = {},
): Promise<Child<Request, Reply>> {
  const child = fork(script, args, { env: { ...process.env, ...env }, execArgv: [] });
  const waitForMessage = () =>
    new Promise<Reply>((resolve, reject) => {
      const onExit = (status: number | null) => reject(new Error(`${script.pathname} exited with ${status}`));
      child.once('exit', onExit).once('message', (message) => {
        child.off('exit', onExit);
        resolve(message as Reply);
      });
    });
  return {
    readyMessage: await waitForMessage(),
    request(request) {
      child.send({ request });
      return waitForMessage();
    },
    close: () => child.connected && child.disconnect(),
  };
}

/** Handles the parent's requests in the child process, which exits when the IPC channel closes. */
export function serveParent<Request>(
  readyMessage: string,
  handler: (request: Request) => object | Promise<object>,
): void {
  process.on('message', async ({ request }: { request: Request }) => process.send?.(await handler(request)));
  process.on('disconnect', () => process.exit(0));
  process.send?.(readyMessage);
}
