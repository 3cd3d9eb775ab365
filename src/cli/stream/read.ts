import type { StreamMessage } from '../../index.js';
import { LineBuffer } from '../line-buffer.js';
import { formatMessageText } from '../messaging/message-format.js';
import { writeOutput } from '../output.js';
import { CommandRun } from '../run.js';
import type { ReadFlags } from './flags.js';
import { formatJsonLine } from './message-line.js';
import { runWithStream } from './open.js';

const formatTextLine = (message: StreamMessage): string => `${message.id} ${formatMessageText(message)}\n`;

export function runRead(name: string, pattern: string, flags: ReadFlags): Promise<void> {
  const { from, follow } = flags;
  const run = new CommandRun(flags);
  const formatLine = process.stdout.isTTY ? formatTextLine : formatJsonLine;
  return runWithStream(name, flags, run, async (stream) => {
    const output = new LineBuffer(writeOutput);
    try {
      for await (const message of stream.read(pattern, { from, follow, signal: run.signal })) {
        output.append(formatLine(message));
        if (process.stdout.writableLength > 0) await output.written;
        run.reserveEvents(1);
      }
    } finally {
      await output.flush();
    }
  });
}
