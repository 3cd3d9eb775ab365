import { createMemoryBus } from 'hotrail';
import { testStreamBehavior } from './behavior/suite.js';

testStreamBehavior({
  createSite() {
    const bus = createMemoryBus();
    return () => ({ transport: bus.transport() });
  },
});
