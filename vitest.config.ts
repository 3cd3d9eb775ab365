import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

/** The directories that test a kernel, a direct caller of one, or engine loading. All other code is shared. */
const KERNEL_DIRECTORIES = ['address', 'codec', 'engine', 'filters', 'journal', 'lwes', 'lwes-adapter', 'udp'];

/** End-to-end tests that reach the kernels through each of the other components. */
const SMOKE_TESTS = [
  'autorouter/bridge',
  'cli/tail',
  'client/values',
  'cluster/events',
  'cluster/requests',
  'core/model',
  'core/publish',
  'core/retention',
  'core/terminals',
  'gateway/protocol',
  'gateway/topics',
  'gateway/vectors',
  'mqemitter/emitter',
  'store/format',
  'streams/memory-behavior',
  'workers/process',
  'workers/subscribe',
];

const ALL_TESTS = ['test/**/*.test.ts'];

function listPureTests(): string[] {
  const directories = KERNEL_DIRECTORIES.map((name) => `test/${name}`);
  const files = SMOKE_TESTS.map((name) => `test/${name}.test.ts`);
  const missingPaths = [...directories, ...files].filter((path) => !existsSync(new URL(path, import.meta.url)));
  if (missingPaths.length > 0) throw new Error(`vitest.config.ts lists missing paths: ${missingPaths.join(', ')}`);
  return [...directories.map((directory) => `${directory}/**/*.test.ts`), ...files];
}

/** Tests run against the compiled package, as users load it. */
const createProject = (engine: string, include: string[]) => ({
  test: {
    name: engine,
    env: { HOTRAIL_ENGINE: engine },
    include,
    setupFiles: ['test/support/setup.ts'],
    server: { deps: { external: [/\/dist\//] } },
    // Allows for CPU-bound tests that share a core with other workers.
    testTimeout: 60_000,
    hookTimeout: 30_000,
    // Most tests use a Redis without an append-only file.
    execArgv: ['--expose-gc', '--disable-warning=HOTRAIL_REDIS_PERSISTENCE'],
  },
});

/** `--mode fast`, which `npm test` passes, limits the pure engine to the kernel and smoke tests. */
export default defineConfig(({ mode }) => ({
  test: {
    projects: [
      createProject('native', ALL_TESTS),
      createProject('pure', mode === 'fast' ? listPureTests() : ALL_TESTS),
    ],
    // Most tests wait for sockets, timers and child processes, so one worker per core leaves the cores idle.
    maxWorkers: Math.max(4, availableParallelism()),
    reporters: ['default', './test/support/no-skips-in-ci.ts'],
  },
}));
