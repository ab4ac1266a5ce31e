// A Failure has the name that docs/format.md gives it, and in a chain the seq that it concerns.
export class Failure extends Error {
  constructor(name, seq) {
    super(name);
    this.seq = seq;
  }
}

export function demand(holds, name, seq) {
  if (!holds) throw new Failure(name, seq);
}
