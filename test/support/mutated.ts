import * as fc from 'fast-check';

/** An arbitrary that picks one of `samples` and replaces a few ranges with `fragments` or random text. */
export function mutateText(samples: string[], fragments: string[]) {
  const insertion = fc.oneof(fc.constantFrom('', ...fragments), fc.string({ unit: 'binary', maxLength: 2 }));
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(3), insertion), { minLength: 1, maxLength: 4 });
  return fc.tuple(fc.constantFrom(...samples), edits).map(([sample, all]) =>
    all.reduce((text, [position, length, inserted]) => {
      const offset = position % (text.length + 1);
      return text.slice(0, offset) + inserted + text.slice(offset + length);
    }, sample),
  );
}

export const JSON5_FRAGMENTS = [...'{}[]"\',:\\-\n', '//', '/*', 'null', 'true', '1e999', '__proto__', '[]', '{}'];

/** Fails if `parse` throws an error that is not an instance of one of `ownErrors`. */
export async function assertReturnsOrThrowsOwnError(inputs, parse: (text: string) => unknown, ...ownErrors) {
  const check = (text: string) => {
    try {
      parse(text);
    } catch (error) {
      if (!ownErrors.some((kind) => error instanceof kind)) throw error;
    }
  };
  await fc.assert(fc.property(inputs, check), { numRuns: 500 });
}
