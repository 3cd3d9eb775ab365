import { MemoryStreamStorage } from '#internal/transports/memory-streams.js';
import { testStreamStorage } from './log-conformance.js';

testStreamStorage(() => {
  const storage = new MemoryStreamStorage();
  return () => storage;
});
