import { ClosedError } from '../../common/errors.js';
import { checkKeys, checkTimeout, describeValue } from '../../common/validation.js';
import type { RouterCore } from '../core.js';
import { TimeoutError } from '../errors.js';
import type { Message } from '../message.js';
import type { SubscribeOptions } from '../subscriptions/options.js';
import { createConsumer, registerConsumer } from './subscribe.js';

export interface OnceOptions extends Pick<SubscribeOptions, 'signal' | 'replay' | 'local'> {
  /** Milliseconds. By default it waits until the router closes. */
  timeout?: number;
}

export function receiveOnce(core: RouterCore, pattern: string, options: OnceOptions): Promise<Message> {
  return new Promise((resolve, reject) => {
    checkKeys('once', options, ['signal', 'replay', 'local', 'timeout']);
    const { timeout = Infinity, ...rest } = options;
    checkTimeout(timeout);
    let timer: NodeJS.Timeout | undefined;
    const cancelAfter =
      <T>(settle: (outcome: T) => void) =>
      (outcome: T) => {
        settle(outcome);
        consumer.cancel();
      };
    const consumer = createConsumer(core, 'values', pattern, cancelAfter(resolve), rest);
    consumer.onEnd(() => {
      clearTimeout(timer);
      if (consumer.delivered > 0) return;
      const subject = consumer.endReason === 'closed' ? 'The router' : `The subscription ${describeValue(pattern)}`;
      reject(rest.signal?.aborted ? rest.signal.reason : new ClosedError(subject));
    });
    registerConsumer(core, consumer);
    const fail = cancelAfter(reject);
    consumer.ready.catch(fail);
    if (timeout === Infinity || consumer.endReason !== undefined) return;
    timer = setTimeout(
      () => fail(new TimeoutError(`No message matched ${describeValue(pattern)} within ${timeout} ms`)),
      timeout,
    );
  });
}
