import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { nkeyAuthenticator, nkeys } from '@nats-io/transport-node';
import { natsTransport } from 'hotrail/nats';
import { describe, expect, test } from 'vitest';
import { createTransport } from '#internal/cli/transport.js';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { createTestRouter } from '../cluster/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';
import { createNode, getStats, openConnection, startCluster, startServer } from './nats-support.js';

const SECRET = 'hunter2';
const getSeed = (keyPair) => Buffer.from(keyPair.getSeed()).toString();

async function expectRoundTrip(router) {
  const target = crypto.randomUUID();
  await router.handle(target, () => 'pong').ready;
  expect(await router.request(target)).toBe('pong');
}

function writeTemporaryFile(text) {
  const path = join(createTemporaryDirectory(), 'file');
  writeFileSync(path, text);
  return path;
}

function signJwt(issuer, subject, claims) {
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const payload = { iss: issuer.getPublicKey(), sub: subject.getPublicKey(), nats: { version: 2, ...claims } };
  const text = `${encode({ typ: 'JWT', alg: 'ed25519-nkey' })}.${encode(payload)}`;
  return `${text}.${Buffer.from(issuer.sign(Buffer.from(text))).toString('base64url')}`;
}

describe.skipIf(!hasBroker('nats'))('NATS authentication', () => {
  test('a user and password, as options or in one URL of a list', async () => {
    const { url, port } = await startServer('authorization { user: ann, password: "a,b@c" }');
    await expectRoundTrip(createNode(url, { user: 'ann', pass: 'a,b@c' }));
    await expectRoundTrip(createNode(`${url}, nats://ann:a,b%40c@127.0.0.1:${port}`));
  });

  test('a token, and a wrong one is reported without its value', async () => {
    const { url, port } = await startServer('authorization { token: correct }');
    await expectRoundTrip(createNode(url, { token: 'correct' }));
    await expectRoundTrip(createNode(`nats://correct@127.0.0.1:${port}`));
    const router = createNode(`nats://${SECRET}@127.0.0.1:${port}`);
    await waitUntil(() => expect(router.errors[0]).toMatchObject({ cause: { name: 'AuthorizationError' } }));
    expect(inspect(router.errors, { depth: 10 })).not.toContain(SECRET);
  });

  test('an NKey, as a seed, a file or an authenticator', async () => {
    const user = nkeys.createUser();
    const { url } = await startServer(`authorization { users = [{ nkey: ${user.getPublicKey()} }] }`);
    await expectRoundTrip(createNode(url, { nkey: getSeed(user) }));
    await expectRoundTrip(createNode(url, { nkeyFile: writeTemporaryFile(`${getSeed(user)}\n`) }));
    await expectRoundTrip(createNode(url, { authenticator: nkeyAuthenticator(user.getSeed()) }));
  });

  test('a rotated NKey file is read at the next connection', async () => {
    const [oldUser, newUser] = [nkeys.createUser(), nkeys.createUser()];
    const formatConfig = (user) => `authorization { users = [{ nkey: ${user.getPublicKey()} }] }`;
    const server = await startServer(formatConfig(oldUser));
    const nkeyFile = writeTemporaryFile(getSeed(oldUser));
    const router = createNode(server.url, { nkeyFile });
    await expectRoundTrip(router);
    server.reload(formatConfig(newUser));
    await waitUntil(() => expect(getStats(router).status).toBe('disconnected'));
    writeFileSync(nkeyFile, getSeed(newUser));
    await expectRoundTrip(router);
  });

  test('JWT credentials, as text or as a file in the URL of --transport', async () => {
    const [operator, account, user] = [nkeys.createOperator(), nkeys.createAccount(), nkeys.createUser()];
    const limits = { subs: -1, data: -1, payload: -1 };
    const accountJwt = signJwt(operator, account, { type: 'account', limits: { ...limits, conn: -1 } });
    const { url } = await startServer(`
      operator: "${signJwt(operator, operator, { type: 'operator' })}"
      resolver: MEMORY
      resolver_preload: { ${account.getPublicKey()}: "${accountJwt}" }`);
    const formatBlock = (label, text) => `-----BEGIN ${label}-----\n${text}\n------END ${label}------`;
    const userJwt = signJwt(account, user, { type: 'user', ...limits });
    const creds = `${formatBlock('NATS USER JWT', userJwt)}\n\n${formatBlock('USER NKEY SEED', getSeed(user))}`;
    await expectRoundTrip(createNode(url, { creds }));
    const transport = await createTransport(`${url},${url}?credsFile=${writeTemporaryFile(creds)}`);
    await expectRoundTrip(createTestRouter({ transport }));
  });

  test('mutual TLS with a private authority, also after failover to another listed server', async () => {
    const directory = createTemporaryDirectory();
    const [certFile, keyFile] = [join(directory, 'cert.pem'), join(directory, 'key.pem')];
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test';
    const extension = ['-addext', 'subjectAltName=IP:127.0.0.1'];
    execFileSync('openssl', [...request.split(' '), ...extension, '-out', certFile, '-keyout', keyFile], {
      stdio: 'ignore',
    });
    const tls = { caFile: certFile, certFile, keyFile };
    const config = `tls { cert_file: "${certFile}", key_file: "${keyFile}", ca_file: "${certFile}", verify: true }`;
    const [first, second] = await startCluster(0, config, { tls });
    await second.stop();
    const url = `tls://127.0.0.1:${first.port},tls://127.0.0.1:${second.port}`;
    const routers = [createNode(url, { tls }), createNode(`${url}?${new URLSearchParams(tls)}`)];
    await Promise.all(routers.map(expectRoundTrip));
    const untrusting = createNode(url);
    await waitUntil(() => expect(untrusting.errors[0]).toMatchObject({ code: 'ERR_TRANSPORT' }));
    await second.start();
    await first.stop();
    for (const router of routers) await waitUntil(() => expect(getStats(router).disconnects).toBe(1));
    await Promise.all(routers.map(expectRoundTrip));
  });

  test('invalid arguments throw without revealing a secret', async () => {
    const { url } = await startServer();
    const invalidArguments = [
      [[]],
      [[url, 1]],
      ['nats://'],
      [`nats://ann:${SECRET}@127.0.0.1,127.0.0.1`],
      [`nats://ann:${SECRET}@127.0.0.1:1,127.0.0.1:2`],
      [`nats://ann:${SECRET}@127.0.0.1:1,nats://ann:other@127.0.0.1:2`],
      [`${url}?${SECRET}`],
      [url, SECRET],
      [url, { pass: SECRET }],
      [url, { password: SECRET }],
      ...['nkey', 'nkeyFile', 'creds', 'credsFile', 'authenticator', 'tls'].map((key) => [url, { [key]: SECRET }]),
      [url, { token: [SECRET] }],
      [url, { tls: { keyFile: SECRET } }],
      ['tls://127.0.0.1:1', { tls: null }],
      [await openConnection(url), { token: SECRET }],
    ];
    for (const parameters of invalidArguments) {
      const error = await Promise.try(natsTransport as any, ...parameters).catch((reason) => reason);
      expect(error).toMatchObject({ name: 'ArgumentError' });
      expect(inspect(error, { depth: 10 })).not.toContain(SECRET);
    }
  });
});
