import {
  parseServerOptions,
  SERVER_KEYS,
  type ServerOptions,
  type ServerSettings,
} from '../../common/http/server-options.js';
import { checkInteger, checkKeys, createArgumentError } from '../../common/validation.js';
import { ChannelPolicy } from './channel-policy.js';
import { LIMIT_NAMES, LIMITS, type Limits, MAX_LIMIT } from './limits.js';

/** The subset of pino's interface that the gateway uses. Tokens and event contents are never logged. */
export type GatewayLogger = Record<'info' | 'warn', (fields: object, message: string) => void>;

export interface GatewayOptions extends ServerOptions, Partial<Limits> {
  /** Default 8887. With 0, the system assigns a port. */
  port?: number;
  /**
   * What clients may listen to, as `ADDRESS[/BITS][:PORT[-PORT]]`. Default `['multicast', 'loopback']`. If `expose` is
   * set, the default excludes the channel of a listener that has filters or topics that are not exposed.
   */
  allowChannels?: readonly string[];
  /** Router topics and terminals that clients may subscribe to, as patterns. Default none. */
  expose?: readonly string[];
  /** The local interface on which multicast groups are joined. */
  interface?: string;
  logger?: GatewayLogger;
}

export interface GatewaySettings extends ServerSettings {
  interface?: string;
  channelPolicy: ChannelPolicy;
  expose: readonly string[];
  /** Whether the `expose` option was given. */
  hasExpose: boolean;
  /** Whether the `allowChannels` option was given. */
  hasAllowChannels: boolean;
  limits: Limits;
  logger?: GatewayLogger;
}

const OPTION_KEYS = [...SERVER_KEYS, 'allowChannels', 'expose', 'interface', 'logger'];

const isNonEmptyString = (value: unknown): value is string => typeof value === 'string' && value !== '';
const isStringArray = (value: unknown): boolean => Array.isArray(value) && value.every(isNonEmptyString);

export function parseGatewayOptions(options: GatewayOptions): GatewaySettings {
  checkKeys('startGateway', options, [...OPTION_KEYS, ...LIMIT_NAMES]);
  const { expose = [], allowChannels = ['multicast', 'loopback'], logger } = options;
  const checkOption = (key: keyof GatewayOptions, isValid: boolean, expected: string): void => {
    if (!isValid && options[key] !== undefined) throw createArgumentError(key, expected, options[key]);
  };
  checkOption('allowChannels', isStringArray(allowChannels), 'a list of channels');
  checkOption('expose', isStringArray(expose), 'a list of patterns');
  checkOption('interface', isNonEmptyString(options.interface), "a local interface's address");
  checkOption(
    'logger',
    typeof logger?.info === 'function' && typeof logger.warn === 'function',
    'an object with info and warn',
  );

  const limits = LIMIT_NAMES.map((key) => [key, checkInteger(key, options[key] ?? LIMITS[key].value, 1, MAX_LIMIT)]);
  return {
    ...parseServerOptions(options, 8887),
    interface: options.interface,
    expose,
    hasExpose: options.expose !== undefined,
    hasAllowChannels: options.allowChannels !== undefined,
    channelPolicy: new ChannelPolicy(allowChannels),
    limits: Object.fromEntries(limits),
    logger,
  };
}
