/** A `counter` only increases. A `gauge` can also decrease. A `loss` is a counter of lost messages. */
export type MetricKind = 'counter' | 'gauge' | 'loss';

/** Describes an object whose keys become the values of the label `labelName`, such as `['reason', 'loss']`. */
type LabeledDescriptor<Value> = readonly [labelName: string, entry: Descriptor<NonNullable<Value[keyof Value]>>];

type Descriptor<Value> = Value extends number
  ? MetricKind
  : Value extends boolean
    ? 'gauge'
    : string extends keyof Value
      ? LabeledDescriptor<Value>
      : LabeledDescriptor<Value> | MetricDescriptors<Value>;

/** Strings and arrays are not metrics. */
type MetricKey<Stats, Key extends keyof Stats> =
  NonNullable<Stats[Key]> extends string | readonly unknown[] ? never : Key;

/** Declares the kind of every number in `Stats`, at any depth. A key that is left out is a compile error. */
export type MetricDescriptors<Stats> = {
  readonly [Key in keyof Stats as MetricKey<Stats, Key>]-?: Descriptor<NonNullable<Stats[Key]>>;
};
