import { createTemporaryDirectory } from '../support/directory.js';
import { testStreamBehavior } from './behavior/suite.js';

testStreamBehavior({
  isExclusive: true,
  createSite() {
    const store = createTemporaryDirectory();
    return () => ({ store });
  },
});
