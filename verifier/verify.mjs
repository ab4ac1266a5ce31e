// A second verifier of Lacuna's proofs and exports. It shares no code with the
// first, needs only Node 20, and is written to be read rather than to be fast.

import { readFileSync } from 'node:fs';
import { parseKey, parseWitness } from './checkpoint.mjs';
import { checkExport } from './export.mjs';
import { Failure, demand } from './failure.mjs';
import { checkProof } from './proof.mjs';

const [kind, path, key, ...witnesses] = process.argv.slice(2);
if (!key || !(kind === 'proof' || (kind === 'export' && witnesses.length === 0))) {
  console.error('usage: verify.mjs proof FILE KEY [WITNESS_KEY]…\n       verify.mjs export FILE KEY');
  process.exit(2);
}
if (!parseKey(key) || !witnesses.every(parseWitness)) {
  console.error(`${parseKey(key) ? 'WITNESS_KEY is not a witness' : 'KEY is not a ledger'}'s key, which has the form NAME+ID+BASE64`);
  process.exit(2);
}
try {
  const file = readFileSync(path);
  const result = kind === 'proof' ? checkProof(JSON.parse(file), key, witnesses) : checkExport(file);
  demand(kind === 'proof' || result.key === key, 'changed-key');
  console.log(JSON.stringify({ ok: true, ...result }));
} catch (error) {
  if (!(error instanceof Failure)) {
    console.error(`${path} could not be checked: ${error.message}`);
    process.exit(1);
  }
  console.log(JSON.stringify({ ok: false, failure: error.message, seq: error.seq }));
  process.exitCode = error.message.startsWith('unsupported-') ? 1 : 3; // what it cannot check is no finding
}
