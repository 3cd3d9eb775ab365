import { HotrailError } from '../common/errors.js';
import { describeValue } from '../common/validation.js';

const REASON_DESCRIPTIONS = {
  'too-short': 'it needs "[", at least one character, and "]" or ">"',
  'bad-start': 'it must start with "["',
  'bad-end': 'it must end with "]", or with ">" to leave it open',
  'empty-last-section-when-closed':
    'a closed terminal cannot end in a wildcard; name the last section, or end with ">>"',
};

export type AddressProblem = keyof typeof REASON_DESCRIPTIONS;

/** A terminal is malformed. */
export class AddressError extends HotrailError {
  readonly address: string;
  /** The index in `address` of the invalid or missing character. */
  readonly position: number;
  readonly reason: AddressProblem;

  constructor(address: string, position: number, reason: AddressProblem) {
    super(
      'ERR_ADDRESS',
      `The terminal ${describeValue(address)} is malformed at position ${position}: ${REASON_DESCRIPTIONS[reason]}`,
    );
    this.address = address;
    this.position = position;
    this.reason = reason;
  }
}
