// Derives the types of `request` and `handle` from a call map, such as `{ stock: { request: Query; reply: number } }`.
import type { IsUntyped, Untyped } from './topic-types.js';

export type TargetOf<Calls> = IsUntyped<Calls> extends true ? string : keyof Calls & string;

/** The map's entry for `Target`: `never` if it has none. */
export type CallOf<Calls, Target> = IsUntyped<Calls> extends true ? Untyped : Calls[Target & keyof Calls];

/** The field `Key` of a map's entry: `Missing` if the entry omits it, and `Default` if there is no map. */
type CallField<Call, Key extends string, Default, Missing> =
  IsUntyped<Call> extends true
    ? Default
    : Call extends unknown
      ? Key extends keyof Call
        ? Call[Key]
        : Missing
      : never;

export type CallRequest<Call, Default = unknown> = CallField<Call, 'request', Default, undefined>;
export type CallReply<Call, Default = unknown> = CallField<Call, 'reply', Default, unknown>;

/** The reply to a broadcast or a gather, which skip `null` and `undefined`. */
export type PresentReply<Call, Default> = IsUntyped<Call> extends true ? Default : NonNullable<CallReply<Call>>;

/** The value and options of a call. The value is optional if it may be undefined. */
export type CallArguments<Call, Options> =
  undefined extends CallRequest<Call>
    ? [value?: CallRequest<Call>, options?: Options]
    : [value: CallRequest<Call>, options?: Options];

/** The type of the value that is sent to `Target`. */
export type RequestOf<Calls, Target extends TargetOf<Calls>> = CallRequest<CallOf<Calls, Target>>;
/** The type of the reply from `Target`. */
export type ReplyOf<Calls, Target extends TargetOf<Calls>> = CallReply<CallOf<Calls, Target>>;
