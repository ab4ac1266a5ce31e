// docs/format.md, "The chain" and "Exports". It stops at the first failure.

import { blake3 } from './blake3.mjs';
import { leafHash, openCheckpoint, rootOf, sizeOf } from './checkpoint.mjs';
import { decodeEntry } from './entry.mjs';
import { Failure, demand } from './failure.mjs';
import { History } from './rules.mjs';

const HEADER = 'lacuna-export/1\n';

// What is cut short comes out empty.
function split(file) {
  demand(file.toString('latin1', 0, HEADER.length) === HEADER, 'unsupported-version');
  const parts = [];
  for (let at = HEADER.length, end; at < file.length; at = end) {
    end = at + 2 + (file[at] << 8) + (file[at + 1] ?? 0);
    parts.push(end <= file.length ? file.subarray(at + 2, end) : Buffer.alloc(0));
  }
  return parts;
}

function decodeOrFailure(bytes) {
  try {
    return decodeEntry(bytes);
  } catch (error) {
    if (error instanceof Failure) return { failure: error.message };
    throw error;
  }
}

export function checkExport(file) {
  const [signed = '', ...encoded] = split(file);
  const entries = encoded.map(decodeOrFailure);
  const history = new History(entries.map((e) => e.record).filter(Boolean));
  entries.forEach((e, seq) => {
    demand(!e.failure, e.failure, seq);
    demand(e.seq === BigInt(seq), 'missing-or-misplaced-entry', seq);
    demand(seq === 0 || e.previous.equals(blake3(encoded[seq - 1])), 'altered-entry', seq - 1);
    demand(e.recorded_at >= (entries[seq - 1]?.recorded_at ?? 0n), 'time-order', seq);
    demand(history.allows(e), 'broken-rule', seq);
    history.add(e, leafHash(encoded[seq]));
  });
  const size = sizeOf(signed.toString());
  demand(size, 'bad-checkpoint', 0);
  demand(entries.length >= size, 'missing-or-misplaced-entry', entries.length);
  demand(entries.length === size, 'bad-checkpoint', size);
  demand(openCheckpoint(signed.toString(), history.key)?.root.equals(rootOf(history.leaves)), 'bad-checkpoint', size - 1);
  return { size, key: history.key };
}
