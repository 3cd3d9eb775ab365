import { expect, test } from 'vitest';
import { waitUntil } from '../support/wait-until.js';
import { collectMessages, createNodeFactory, describeTransports } from './support.js';

const createValues = () => [
  { id: 1, lines: [{ price: 1.5, note: 'größe' }], at: new Date(5), raw: Buffer.from([255]) },
  [new Map([[1n, new Set([-0])]]), new Float32Array([1.5])],
  { text: '東京'.repeat(4000) },
  // Its frame is sent inside `publish`.
  { text: 'x'.repeat(100_000) },
  Buffer.from('bytes'),
  'text',
  null,
  {},
];

describeTransports((createBus) => {
  test('the sender and a receiver retain each value as it was at publish, whatever is changed later', async () => {
    const createNode = createNodeFactory(createBus());
    const [sender, receiver] = [createNode(), createNode()];
    const received = await collectMessages(receiver, 'a.*');
    const published = createValues();
    for (const [index, value] of published.entries()) {
      sender.publish(`a.${index}`, value, { headers: { index: String(index) } });
      sender.publish(`local.${index}`, { index }, { local: true });
      sender.publish(`json.${index}`, { index }, { serializer: 'json' });
    }
    await waitUntil(() => expect(received.messages).toHaveLength(published.length));
    const readValues = (router, segment) => published.map((_, index) => router.read(`${segment}.${index}`).value);
    const readObjects = [...published, ...received.values(), ...readValues(sender, 'a'), ...readValues(receiver, 'a')];
    for (const value of readObjects) if (value instanceof Object) Object.assign(value, { 0: 0, text: 'changed' });
    for (const router of [sender, receiver]) {
      expect(readValues(router, 'a')).toEqual(createValues());
      expect(router.read('a.1').headers).toEqual({ index: '1' });
    }
    for (const segment of ['local', 'json'])
      expect(readValues(sender, segment)).toEqual(published.map((_, index) => ({ index })));
  });

  test.each([
    ['into the same frame', 'a.inner', 1],
    ['a message that sends the frame', 'b.inner', 100_000],
  ])('a getter of a value can publish %s', async (_, innerTopic, length) => {
    const createNode = createNodeFactory(createBus());
    const [sender, receiver] = [createNode(), createNode()];
    const received = await collectMessages(receiver, '*');
    const options = { type: 'Outer' };
    let readCount = 0;
    sender.publish('a.first', 0, options);
    const value = {
      get count() {
        if (readCount++ === 0) sender.publish(innerTopic, { text: 'x'.repeat(length) }, { type: 'Inner' });
        return 1;
      },
    };
    sender.publish('a.outer', value, options);
    await waitUntil(() => expect(received.messages).toHaveLength(3));
    for (const router of [sender, receiver]) {
      expect(['a.first', innerTopic, 'a.outer'].map((topic) => router.read(topic))).toMatchObject([
        { value: 0, type: 'Outer' },
        { value: { text: 'x'.repeat(length) }, type: 'Inner' },
        { value: { count: 1 }, type: 'Outer' },
      ]);
    }
  });
});
