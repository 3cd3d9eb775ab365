import { toNamespacedPath } from 'node:path';
import { EngineError, getErrorMessage } from '../common/errors.js';
import { EXTERNAL_ADVICE, getDistPath, isBundled } from '../packaging/location.js';
import type { Engine } from './engine.js';
import { type Addon, createNativeEngine } from './native/engine.js';
import { pureEngine } from './pure/engine.js';

/**
 * An engine caches the state of its addon, so it needs a private instance. `require` would share one instance between
 * all copies of this module, such as those that a bundler or a test runner creates.
 */
function loadAddon(): Addon {
  if (isBundled()) throw new Error(`a bundle cannot contain a native file. ${EXTERNAL_ADVICE}`);
  const addon = { exports: {} };
  process.dlopen(addon, toNamespacedPath(getDistPath(`../prebuilds/${process.platform}-${process.arch}/hotrail.node`)));
  return addon.exports as Addon;
}

function selectEngine(requestedName: string | undefined): Engine {
  if (requestedName === 'pure') return pureEngine;
  if (requestedName && requestedName !== 'native')
    throw new EngineError(`HOTRAIL_ENGINE must be native or pure, not "${requestedName}"`);
  try {
    return createNativeEngine(loadAddon());
  } catch (cause) {
    const reason = `Hotrail's addon did not load: ${getErrorMessage(cause).split('\n')[0]}`;
    if (requestedName) throw new EngineError(`${reason}. Unset HOTRAIL_ENGINE to use the pure engine.`, { cause });
    process.emitWarning(
      `${reason}. The slower pure engine is used instead; set HOTRAIL_ENGINE=pure to select it explicitly.`,
      {
        code: 'HOTRAIL_PURE_ENGINE',
      },
    );
    return pureEngine;
  }
}

/** The engine of the `hotrail` entry point. `hotrail/pure` must never import this module. */
export const defaultEngine: Engine = selectEngine(process.env.HOTRAIL_ENGINE);
