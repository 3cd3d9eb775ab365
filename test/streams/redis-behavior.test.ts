import { randomUUID } from 'node:crypto';
import { redisTransport } from 'hotrail/redis';
import { describeBroker } from '../cluster/support.js';
import { testStreamBehavior } from './behavior/suite.js';

describeBroker('redis', 'Redis', (getBroker) => {
  testStreamBehavior({
    createSite() {
      const prefix = `${randomUUID()}:`;
      return () => ({ transport: redisTransport(getBroker().url, { prefix }) });
    },
  });
});
