import { HotrailError } from '../../common/errors.js';

/** Lines and columns count from 1. */
export interface Position {
  file?: string;
  line: number;
  column: number;
}

export const formatPosition = ({ file, line, column }: Position): string =>
  file === undefined ? `line ${line}, column ${column}` : `${file}:${line}:${column}`;

/** The text of an ESF schema is invalid. */
export class SchemaError extends HotrailError implements Position {
  readonly file?: string;
  readonly line: number;
  readonly column: number;

  constructor(position: Position, reason: string) {
    super('ERR_SCHEMA', `${formatPosition(position)}: ${reason}`);
    this.file = position.file;
    this.line = position.line;
    this.column = position.column;
  }
}
