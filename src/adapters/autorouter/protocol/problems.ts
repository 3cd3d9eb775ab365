/** The reasons for which input is rejected as malformed. */
export const PROBLEM_DESCRIPTIONS = {
  no_leading_delimiter: 'a message must start with a bar',
  unterminated: 'a message must end with three bars, or with a bar and a newline',
  message_too_long: 'the message exceeds maxMessageBytes',
  zero_byte: 'a zero byte must be written as \\000',
  missing_mode: 'a mode must follow the target',
  missing_method: 'a method must follow the mode',
  missing_sender: 'a sender must follow the method',
  bad_mode: 'the mode must be event, query or reply',
  target_too_long: 'a target may have at most 190 bytes',
  sender_too_long: 'a sender may have at most 190 bytes',
  address_part_too_long: 'an instance may have at most 32 bytes, an object 108, its parents 108 and a node 48',
  bad_address:
    'an address is [instance#]object[/parent][@node], with names of letters, digits and _ - . : + = $ that do not start with a dot',
  method_too_long: 'a method may have at most 32 bytes',
  newline_in_header: 'the header must be on one line',
  header_field_too_long: 'a transaction id or timestamp may have at most 20 bytes; a token needs two bars before it',
  too_many_header_fields: 'at most 10 fields may follow the sender; a token needs two bars before it',
  token_too_long: 'a token may have at most 256 bytes, escapes included',
  value_too_long: 'a value may have at most 512 bytes, escapes included',
} as const;

export type Problem = keyof typeof PROBLEM_DESCRIPTIONS;
