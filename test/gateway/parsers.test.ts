import { ArgumentError, LimitError } from 'hotrail';
import { expect, test } from 'vitest';
import { ChannelPolicy } from '#internal/adapters/gateway/channel-policy.js';
import { parseConfig } from '#internal/adapters/gateway/config.js';
import { parseGatewayOptions } from '#internal/adapters/gateway/options.js';
import { AccessControl } from '#internal/common/http/access-control.js';
import { assertReturnsOrThrowsOwnError, JSON5_FRAGMENTS, mutateText } from '../support/mutated.js';

test("a client's mutated config is parsed or rejected, and does not affect the next", async () => {
  const { limits } = parseGatewayOptions({});
  const samples = [
    `{'ip':'::1',"port":1,batchSize:2,\n"requests":{"":["a"]},"filters":[{"name":".*","attribute":"a","value":"\\\\d"}]} tail`,
    '{"subscribe":["a.*","[b>"],"replay":false,"maxRate":5,"maxSecs":1}',
  ];
  const read = (text) => parseConfig(text, limits);
  const expected = samples.map(read);
  await assertReturnsOrThrowsOwnError(mutateText(samples, JSON5_FRAGMENTS), read, ArgumentError, LimitError);
  expect(samples.map(read)).toEqual(expected);
});

test('a mutated channel rule is parsed or rejected', async () => {
  const rules = mutateText(['10.0.0.0/8:1-2', '[ff15::1]/16:9000', 'multicast:9191', '*'], [...'[]:/-.%*019', '%lo']);
  await assertReturnsOrThrowsOwnError(rules, (rule) => new ChannelPolicy([rule]), ArgumentError);
});

test('a mutated origin is parsed or rejected', async () => {
  const origins = mutateText(['https://app.example.com:8443/', 'http://[::1]'], [...'[]:/@*?#%']);
  await assertReturnsOrThrowsOwnError(
    origins,
    (origin) => new AccessControl(undefined, [origin], false),
    ArgumentError,
  );
});
