// Checks this verifier against the published vectors: node vectors.mjs FILE

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { blake3 } from './blake3.mjs';
import { base64 } from './checkpoint.mjs';
import { decodeEntry } from './entry.mjs';
import { checkExport } from './export.mjs';
import { checkProof, claimOf, isSigned, statement } from './proof.mjs';

function expect({ failure, seq }, check) {
  if (failure) assert.throws(check, { message: failure, seq });
  else check();
}

const checks = {
  entries(v) {
    assert.equal(blake3(base64(v.entry)).toString('hex'), v.hash);
    expect(v, () => decodeEntry(base64(v.entry)));
  },
  claims: (v) => assert.equal(claimOf(base64(v.salt), Buffer.from(v.text.repeat(v.times))).toString('hex') === v.claim, v.valid),
  statements(v) {
    assert.equal(statement(v.ledger, decodeEntry(base64(v.entry)).fact, v.fingerprints), v.statement);
    assert.equal(isSigned(v.statement, base64(v.signature)), v.valid);
  },
  proofs: (v) => expect(v, () => {
    const { signer } = checkProof(v.proof, v.key, [v.witness]);
    assert.equal(Boolean(signer), Boolean(v.proof.disclosure) && !v.no_signer);
  }),
  exports: (v) => expect(v, () => checkExport(base64(v.file))),
};

const vectors = JSON.parse(readFileSync(process.argv[2]));
for (const [list, check] of Object.entries(checks)) {
  let passed = 0;
  for (const v of vectors[list]) {
    try {
      check(v);
      passed++;
    } catch (error) {
      console.error(`${list}: ${v.name ?? v.claim}: ${error.message}`);
      process.exitCode = 1;
    }
  }
  console.log(`${list}: ${passed} of ${vectors[list].length}`);
}
