// Derives the value types of `publish` and `subscribe` from a topic map.
import type { Message } from '../message.js';

// biome-ignore lint/suspicious/noExplicitAny: with no map, values are as untyped as an EventEmitter's.
export type Untyped = any;

export type IsUntyped<Topics> = 0 extends 1 & Topics ? true : false;
type Keys<Topics> = keyof Topics & string;

type Split<Text extends string, Separator extends string> = Text extends `${infer Head}${Separator}${infer Rest}`
  ? [Head, ...Split<Rest, Separator>]
  : [Text];

/** Converts a terminal's sections to pattern segments, in lowercase because terminals are case-insensitive. */
type Sections<Parts> = { [Index in keyof Parts]: Parts[Index] extends '' ? '?' : Lowercase<Parts[Index] & string> };

type Segments<Address extends string> = Address extends `[${infer Body}]`
  ? Sections<Split<Body, '>'>>
  : Address extends `[${infer Body}>`
    ? [...Sections<Split<Body, '>'>>, '*']
    : Split<Address, '.'>;

type SegmentsMatch<A, B> = '?' extends A | B ? true : A extends B ? true : B extends A ? true : false;

/** Whether any topic matches both lists of segments. */
type Overlap<A, B> = A extends ['*', ...infer RestOfA]
  ? MatchStar<A, RestOfA, B>
  : B extends ['*', ...infer RestOfB]
    ? MatchStar<B, RestOfB, A>
    : [A, B] extends [[infer HeadOfA, ...infer RestOfA], [infer HeadOfB, ...infer RestOfB]]
      ? SegmentsMatch<HeadOfA, HeadOfB> extends false
        ? false
        : Overlap<RestOfA, RestOfB>
      : [A, B] extends [[], []]
        ? true
        : false;

/** A `*` matches zero segments, or consumes one more segment of `Other`. */
type MatchStar<Starred, AfterStar, Other> =
  Overlap<AfterStar, Other> extends true
    ? true
    : Other extends [unknown, ...infer Rest]
      ? Overlap<Starred, Rest>
      : false;

type Matches<Pattern extends string, Key extends string> = string extends Pattern
  ? true
  : Overlap<Segments<Pattern>, Segments<Pattern extends `[${string}` ? Lowercase<Key> : Key>>;

/** The template literal type of the topics that `Key` matches. */
type TopicTemplate<Key extends string> = Key extends `[${string}` ? string : JoinSegments<Split<Key, '.'>>;
type JoinSegments<Parts> = Parts extends [infer Head extends string, ...infer Rest]
  ? Head extends '*'
    ? string
    : Rest extends []
      ? Text<Head>
      : Rest extends ['*', ...unknown[]]
        ? `${Text<Head>}${string}`
        : `${Text<Head>}.${JoinSegments<Rest>}`
  : never;
type Text<Segment extends string> = Segment extends '?' ? string : Segment;

type MatchingMessages<Topics, Pattern extends string, Key extends Keys<Topics>> = Key extends unknown
  ? true extends Matches<Pattern, Key>
    ? Message<Topics[Key], TopicTemplate<Key>>
    : never
  : never;

type OrUnknown<Known> = [Known] extends [never] ? Message : Known;

/** The messages of a subscription: a union over the map's matching keys, discriminated by `topic`. */
export type MessageOf<Topics, Pattern extends string> =
  IsUntyped<Topics> extends true ? Message<Untyped> : OrUnknown<MatchingMessages<Topics, Pattern, Keys<Topics>>>;

type MatchingValues<Topics, Topic extends string, Key extends Keys<Topics>> = Key extends unknown
  ? true extends Matches<Topic, Key>
    ? Topics[Key]
    : never
  : never;

/** The type of the values that may be published on `Topic`: `never` if no key of the map matches it. */
export type ValueOf<Topics, Topic extends string> =
  IsUntyped<Topics> extends true
    ? unknown
    : Topic extends keyof Topics
      ? Topics[Topic]
      : MatchingValues<Topics, Topic, Keys<Topics>>;
