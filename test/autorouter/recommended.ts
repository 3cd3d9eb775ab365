// The expected output, by step index, for exchanges that record a defect of the original router.
import { formatNotice } from './support.js';

const expectFifo = (name: string, text: string, effects: string[] = []) => ({
  out: { [`fifo ${name}`]: text },
  effects,
});
const expectHost = (text: string, effects?: string[]) => expectFifo('.router/host', text, effects);
const expectOven = (text: string) => expectFifo('.router/oven', text);
const expectTcp = (name: string, text: string, effects: string[] = []) => ({ out: { [`tcp ${name}`]: text }, effects });
const expectEffects = (...effects: string[]) => ({ out: {}, effects });
const REJECTED = '%MESSAGE rejected, not found or not enabled for ';
const rejectedQuery = (method: string, tid: string) =>
  expectHost(`|host|reply|${method}|router|${tid}|20270102:101500||STATUS|${REJECTED}|${method}|||`);
const rejectedEvent = (sender: string, method: string, from = 'router') =>
  `|${sender}|event|MESSAGE|${from}|{TID}|{NOW}||TEXT|${REJECTED}|${method}|||`;
const failedQuery = (sender: string, method: string, tid: string, target: string) =>
  `|${sender}|reply|${method}|router|${tid}|{NOW}||STATUS|%TARGET: Failed to route message to  |${target}|||`;
const PING = '|oven|event|PING|host|||';

export const RECOMMENDED: Record<string, Record<number, object>> = {
  x02: { 4: expectFifo('.router/instance.object', '|instance.object|event|connect|sender|||'), 5: expectOven(PING) },
  x03: { 5: expectOven(PING) },
  x06: {
    3: expectHost('|host|reply|connect|router|c2|20270102:101500||STATUS|$ACK|||'),
    4: rejectedQuery('Connect', 'c3'),
  },
  x07: { 0: expectEffects('created .router/newbie'), 2: expectEffects(), 4: expectEffects() },
  x08: {
    7: expectFifo('.router/kiln', '|kiln|reply|DISCONNECT|router|d2|20270102:101500||STATUS|$ACK|||', [
      'removed .router/kiln',
    ]),
  },
  x11: { 2: rejectedQuery('NOSUCH', 'm2'), 6: rejectedQuery('HEARTBEAT', 'm6') },
  x16: { 4: expectTcp('nodec/in1', '|gauge@nodec|event|BARE|host@nodea|||') },
  x18: {
    8: expectOven('|oven|event|BARE|gauge@nodec|||'),
    9: expectTcp('nodec/out1', failedQuery('gauge@nodec', 'BARE', 'i3', 'ghost')),
  },
  x19: { 3: expectEffects(), 4: expectEffects(), 5: expectTcp('nodec/out2', formatNotice('probe@nodec', 'gauge')) },
  x20: {
    6: expectFifo('nodeb:.router/gauge', '|gauge@nodeb|query|BARE|host@nodea|b4|||'),
    7: expectHost(failedQuery('host@nodea', 'BARE', 'b5', 'ghost')),
  },
  x23: { 4: expectHost(failedQuery('host@nodea', 'PING', 's2', 'notes')) },
  x24: { 3: expectHost('|host|event|MEANWHILE|host|||'), 5: expectEffects(), 6: { times: 17 } },
  x25: { 1: expectHost(rejectedEvent('host', 'TERMINATE')) },
  x28: { 0: expectEffects('created .router/newbie') },
  x30: { 3: expectOven('|oven|event|TWO|host|||'), 4: expectOven('|oven|event|THREE|host|||') },
  x31: {
    2: expectTcp('nodec/out1', rejectedEvent('oven@nodec', 'DISCONNECT', 'router@nodea')),
    3: expectTcp('nodec/out1', rejectedEvent('probe@nodec', 'TERMINATE', 'router@nodea')),
  },
  x32: { 4: expectFifo('.router/bay', '|oven/bay@nodea|event|TWO|host|||') },
  x90: {
    8: expectTcp('nodec/in1', '|gauge@nodec|event|PING|oven@nodea|||', ['tcp accepted nodec/in1']),
    10: expectEffects(),
    12: { ...expectEffects('tcp closed by router nodec/in1'), untilIdle: 3 },
    14: expectTcp('nodec/in2', '|gauge@nodec|event|PING|oven@nodea|||', ['tcp accepted nodec/in2']),
  },
};
