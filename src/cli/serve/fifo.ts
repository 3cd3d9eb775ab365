import type { AutoRouter } from '../../adapters/autorouter/index.js';
import { formatEndpoint } from '../../common/endpoint.js';
import { ArgumentError } from '../../common/errors.js';
import type { Router } from '../../core/router.js';
import { printStatus } from '../status.js';
import { findFifoFlag } from './fifo-flags.js';
import type { ServeFlags } from './flags.js';

/** Starts the AutoRouter if `flags.fifo` is set. */
export async function startFifoRouter(router: Router, flags: ServeFlags): Promise<AutoRouter | undefined> {
  if (flags.fifo === undefined) {
    const flag = findFifoFlag(flags);
    if (flag) throw new ArgumentError(`${flag} requires --fifo`);
    return undefined;
  }
  const { startAutoRouter } = await import('../../adapters/autorouter/index.js');
  const autoRouter = await startAutoRouter(router, {
    dir: flags.fifo === true ? undefined : flags.fifo,
    clients: flags.fifoClient,
    maxTotalBytes: flags.fifoMaxTotalBytes,
    mode: flags.fifoMode,
    group: flags.fifoGroup,
    idleTimeout: flags.fifoIdle && flags.fifoIdle * 1000,
    node: flags.node,
    aliases: flags.nodeAlias,
    listen: flags.nodeListen,
    reusePort: flags.reusePort,
    peers: flags.peer,
  });
  const { dir, node, address } = autoRouter;
  const listening = address ? `, listening on ${formatEndpoint(address.host, address.port)}` : '';
  printStatus(`Routing the FIFOs in ${dir} as node ${node}${listening}`);
  return autoRouter;
}
