const flushStream = (stream: NodeJS.WriteStream) => new Promise((resolve) => stream.write('', resolve));

/** A thread's console output goes through the main thread, and buffered output is lost when either exits. */
export function flushStdio(): Promise<unknown> | undefined {
  const { stdout, stderr } = process;
  if (stdout.writableLength + stderr.writableLength === 0) return undefined;
  return Promise.all([flushStream(stdout), flushStream(stderr)]);
}
