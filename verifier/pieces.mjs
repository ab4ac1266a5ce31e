// docs/format.md, "Personal fields".

import { blake3 } from './blake3.mjs';

const MARK = 0;
const WHOLE = Buffer.concat([Buffer.from('lacuna/2 whole')], 32); // padded with zeros

export const wholeSalt = (salts) => blake3(WHOLE, ...salts);

const valuesOf = (part) => part.toString('latin1').split('\0').map((value) => Buffer.from(value, 'latin1'));

// join returns undefined if the pieces do not fit. A part that is undefined gives null for each of its values.
export function join(remainder, parts) {
  const unused = parts.map((part) => part && valuesOf(part));
  const payload = [];
  let rest = remainder;
  for (let at = rest.indexOf(MARK); at >= 0; at = rest.indexOf(MARK)) {
    const index = rest[at + 1];
    if (!(index < parts.length)) return undefined;
    const value = parts[index] ? unused[index].shift() : Buffer.from('null');
    if (!value?.length) return undefined;
    payload.push(rest.subarray(0, at), value);
    rest = rest.subarray(at + 2);
  }
  return unused.some((values) => values?.length > 0) ? undefined : Buffer.concat([...payload, rest]);
}
