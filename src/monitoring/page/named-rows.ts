/** The server selects rows by backlog, an order in which they would move at every poll. */
export const sortByName = <Row extends { name: string }>(rows: Row[]): Row[] =>
  rows.toSorted((a, b) => a.name.localeCompare(b.name));

export const findByName = <Row extends { name: string }>(rows: Row[], name: string): Row | undefined =>
  rows.find((row) => row.name === name);
