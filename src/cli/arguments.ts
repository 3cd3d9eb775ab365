import { isIPv4, isIPv6 } from 'node:net';
import { InvalidArgumentError, Option } from 'commander';

export interface SocketAddress {
  ip: string;
  port: number;
}

export function createIntegerParser(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be an integer from ${min} to ${max}.`);
  };
}

function parseAddressAndPort(text: string, minPort: number): SocketAddress {
  const [, v6, v4, port] = /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(text) ?? [];
  if ((v6 ? isIPv6(v6) : isIPv4(v4)) && Number(port) >= minPort && Number(port) <= 65_535) {
    return { ip: v6 ?? v4, port: Number(port) };
  }
  throw new InvalidArgumentError('It must be an address and a port, such as 127.0.0.1:9191 or [::1]:9191.');
}

export const parseRemoteAddress = (text: string): SocketAddress => parseAddressAndPort(text, 1);

/** Parses an address to listen on, in which port 0 selects a free port. */
export const parseLocalAddress = (text: string): SocketAddress => parseAddressAndPort(text, 0);

/** As `parseLocalAddress`, but the address is optional. */
export const parsePortOrLocalAddress = (text: string): { ip?: string; port: number } =>
  /^\d+$/.test(text) ? { port: createIntegerParser(0, 65_535)(text) } : parseLocalAddress(text);

export function parsePositiveNumber(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('It must be a number greater than 0.');
}

/** Returns a parser that converts a number with one of `units` to an integer count of the smallest unit. */
function createQuantityParser(units: Record<string, number>, max: number, expected: string): (text: string) => number {
  return (text) => {
    const [, digits, unit = ''] = /^(\d*\.?\d+)([a-z]?)(?:i?b)?$/i.exec(text) ?? [];
    const amount = Number(digits) * (unit ? units[unit.toLowerCase()] : 1);
    if (Number.isInteger(amount) && amount >= 1 && amount <= max) return amount;
    throw new InvalidArgumentError(`It must be ${expected}.`);
  };
}

export const parseSeconds = createQuantityParser(
  { s: 1, m: 60, h: 3600, d: 86_400 },
  7 * 86_400,
  'from 1s to 7d, such as 30s, 5m or 1h',
);

const parseAgeUnits = createQuantityParser(
  { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 },
  Number.MAX_SAFE_INTEGER,
  'a duration with a unit, such as 30s, 5m, 12h or 7d',
);

/** Returns milliseconds. A unit is required, because flags count seconds while the API counts milliseconds. */
export const parseAge = (text: string): number => parseAgeUnits(/[smhd]$/i.test(text) ? text : '');

export const parseByteSize = createQuantityParser(
  { b: 1, k: 2 ** 10, m: 2 ** 20, g: 2 ** 30 },
  2 ** 50,
  'a size such as 500k, 64M or 2G',
);

/** A flag that may be given several times, and that takes a list in a config file. */
export class RepeatableOption<Result = string[]> extends Option {
  /** `accumulate` parses one occurrence and merges it with the previous ones. By default it appends the text to a list. */
  constructor(flags: string, description: string, accumulate?: (text: string, previous: Result) => Result) {
    super(flags, `${description} (repeatable)`);
    if (accumulate) this.argParser(accumulate);
    else this.argParser((text, previous: string[] = []) => [...previous, text]);
  }
}

export const parseCount = createIntegerParser(1, Number.MAX_SAFE_INTEGER);
