// The `hotrail` command: binds each subcommand to its implementation, and maps errors to exit codes.

import { Command, CommanderError } from 'commander';
import { AddressError } from '../address/errors.js';
import { ArgumentError, HotrailError } from '../common/errors.js';
import { PatternError } from '../filters/errors.js';
import { requireInstalled } from '../packaging/location.js';
import { definePub, defineRequest, defineSub } from './messaging/flags.js';
import { escapeUnprintable } from './output.js';
import { defineServe } from './serve/flags.js';
import { defineStreamCommands } from './stream/flags.js';
import { defineEmit, defineRecord, defineReplay, defineTail } from './traffic/flags.js';

const EXIT_FAILURE = 1;
const EXIT_USAGE = 2;
const USAGE_ERRORS = [ArgumentError, AddressError, PatternError];

/** Adds the commands. Each action imports its implementation, so that start-up loads only the flag definitions. */
function defineCommands(program: Command): void {
  defineServe(program).action(async (_flags, command) => (await import('./serve/serve.js')).runServe(command));
  defineTail(program).action(async (sources, flags) => (await import('./traffic/tail.js')).runTail(sources, flags));
  defineEmit(program).action(async (name, attributes, flags) =>
    (await import('./traffic/emit.js')).runEmit(name, attributes, flags),
  );
  defineRecord(program).action(async (file, flags) => (await import('./traffic/record.js')).runRecord(file, flags));
  defineReplay(program).action(async (files, flags) => (await import('./traffic/replay.js')).runReplay(files, flags));
  definePub(program).action(async (topic, value, flags) =>
    (await import('./messaging/pub.js')).runPub(topic, value, flags),
  );
  defineSub(program).action(async (patterns, flags) => (await import('./messaging/sub.js')).runSub(patterns, flags));
  defineRequest(program).action(async (target, value, flags) =>
    (await import('./messaging/request.js')).runRequest(target, value, flags),
  );
  const stream = defineStreamCommands(program);
  stream.list.action(async (flags) => (await import('./stream/inspect.js')).runList(flags));
  stream.info.action(async (name, flags) => (await import('./stream/inspect.js')).runInfo(name, flags));
  stream.read.action(async (name, pattern, flags) => (await import('./stream/read.js')).runRead(name, pattern, flags));
  stream.consume.action(async (name, pattern, flags) =>
    (await import('./stream/consume.js')).runConsume(name, pattern, flags),
  );
  stream.reset.action(async (name, flags) => (await import('./stream/manage.js')).runReset(name, flags));
  stream.redrive.action(async (name, flags) => (await import('./stream/redrive.js')).runRedrive(name, flags));
  stream.delete.action(async (name, flags) => (await import('./stream/manage.js')).runDelete(name, flags));
}

/** Runs the command in `process.argv`, and sets the exit code. */
export async function runProgram(): Promise<void> {
  const { version, description } = requireInstalled<Record<string, string>>('../../package.json');
  const program = new Command('hotrail').description(description).version(version).exitOverride();
  defineCommands(program);

  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : EXIT_USAGE;
    } else if (error instanceof HotrailError) {
      console.error(`error: ${escapeUnprintable(error.message)}`);
      process.exitCode = USAGE_ERRORS.some((errorClass) => error instanceof errorClass) ? EXIT_USAGE : EXIT_FAILURE;
    } else {
      throw error;
    }
  }
}
