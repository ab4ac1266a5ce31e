// docs/format.md, "Claims", "Statements" and "Proofs".

import { isAnswer, readAnswers } from './consumers.mjs';
import { blake3 } from './blake3.mjs';
import { base64, climb, cosignedAt, leafHash, openCheckpoint, parseWitness, verifyEd25519 } from './checkpoint.mjs';
import { NAME, decodeEntry, isText } from './entry.mjs';
import { demand } from './failure.mjs';
import { join, wholeSalt } from './pieces.mjs';

export const claimOf = (salt, content) => blake3(salt, blake3(content));

function timeText(time) {
  if (!time) return '';
  return new Date(Number(time.seconds) * 1000).toISOString().replace('000Z', `${String(time.nanos).padStart(9, '0')}Z`);
}

export function statement(ledger, fact, [payload, view, projection]) {
  const values = {
    ledger, id: fact.id, stream: fact.stream, type: fact.type,
    'valid-from': timeText(fact.valid_from), 'valid-to': timeText(fact.valid_to),
    'derived-from': fact.derived_from.join(','), supersedes: fact.supersedes, 'engine-commit': fact.engine_commit,
    payload, view, projection,
  };
  return `lacuna-statement/1\n${Object.entries(values).map(([name, value]) => `${name}=${value}\n`).join('')}`;
}

export const isSigned = (text, blob) => blob.length === 96 && verifyEd25519(blob.subarray(0, 32), text, blob.subarray(32));

function parsePath(text) {
  const [, index, hashes, note] = text.match(/^c2sp\.org\/tlog-proof@v1\nindex (\d+)\n((?:\S+\n)*)\n([^]*)$/) ?? [];
  demand(note, 'inclusion');
  return { index: Number(index), hashes: hashes.split('\n').slice(0, -1).map(base64), note };
}

// open checks one disclosed blob, and returns its fingerprint.
function open(ref, opened, failure = 'disclosure') {
  if (!opened) return ref ? undefined : '';
  const [salt, content] = [base64(opened.salt), base64(opened.content)];
  const digest = opened.digest ? base64(opened.digest) : blake3(content);
  demand(ref && salt.length === 32 && blake3(salt, digest).equals(ref.claim), failure);
  demand(!opened.digest || (content.length === 0 && !ref.digest_only && ref.sharing < NAME), failure);
  return ref.digest_only ? content.toString() : `blake3:${digest.toString('hex')}`;
}

function streamName(fact, opened) {
  if (!opened) return fact?.stream || undefined;
  open(fact?.stream_name, opened, 'stream');
  const name = base64(opened.content);
  demand(name.length > 0 && isText(name), 'stream');
  return name.toString();
}

// checkPieces returns what is left of a payload that is not disclosed whole.
function checkPieces(fact, { payload, remainder, parts }) {
  open(fact?.parts.length ? { ...fact.payload, claim: fact.remainder } : undefined, remainder);
  parts?.forEach((opened, i) => open(fact?.parts[i]?.blob, opened));
  const pieces = [remainder, ...(fact?.parts ?? []).map((_, i) => parts?.[i])];
  if (!pieces.some(Boolean)) return undefined;
  demand(!pieces.some((piece) => piece?.digest) && (pieces.every(Boolean) || !payload), 'disclosure');
  if (!remainder) return undefined;
  const [rest, ...values] = pieces.map((piece) => (piece ? base64(piece.content) : undefined));
  const joined = join(rest, values);
  demand(joined, 'disclosure');
  if (pieces.every(Boolean)) {
    demand(claimOf(wholeSalt(pieces.map((piece) => base64(piece.salt))), joined).equals(fact.payload.claim), 'disclosure');
  }
  return payload ? undefined : joined.toString();
}

function checkDisclosure(disclosure, entries, stream) {
  const { fact } = entries[0];
  const fingerprints = ['payload', 'view', 'projection'].map((part) => open(fact?.[part], disclosure[part]));
  ['actor', 'signature'].forEach((part) => open(fact?.[part], disclosure[part]));
  disclosure.subjects?.forEach((opened, i) => open(fact?.subjects[i], opened));
  const remainder = checkPieces(fact, disclosure);
  if (!disclosure.signature || !stream || fingerprints.includes(undefined)) return { remainder };
  const ledger = entries.find((e) => e.seq === 0n)?.record?.opening?.ledger_id.toString('hex');
  const blob = base64(disclosure.signature.content);
  demand(ledger && isSigned(statement(ledger, { ...fact, stream }, fingerprints), blob), 'actor');
  return { signer: blob.toString('hex', 0, 32) };
}

function earlierCopies(rotation, shredded) {
  if (!rotation) return 'not-rotated';
  if (!rotation.outside) return 'root-inside';
  return shredded.every(({ number }) => number >= rotation.first_protected_blob) ? 'dead' : 'partly-dead';
}

// Nothing signs the choice of entries, so they must be every entry of one erasure, its completion,
// answers of the consumers that it lists, and perhaps a later rotation.
function checkCertificate(proved) {
  const rotation = proved.length > 1 ? proved.at(-1).record?.rotation : undefined;
  const entries = proved.slice(0, rotation ? -1 : undefined);
  const answers = entries.splice(Math.max(entries.findLastIndex((e) => !isAnswer(e)) + 1, 1));
  demand(!rotation || rotation.through > entries[0].seq, 'certificate');
  const [first, orders, last] = [entries[0], entries.slice(0, -1), entries.at(-1)];
  const order = first.record?.erasure;
  demand(order?.first === 0n && BigInt(orders.length) === order.remaining + 1n, 'certificate');
  demand(last.record?.completion?.erasure === first.seq, 'certificate');
  demand(orders.slice(1).every((e, i) => e.record?.erasure?.first === first.seq && e.seq === first.seq + BigInt(i + 1)), 'certificate');
  const all = (list) => orders.flatMap((e) => e.record.erasure[list]);
  const facts = all('entries').filter((erased) => !erased.record);
  const partly = facts.filter((erased) => erased.partly).length;
  return {
    completion: Number(last.seq), retired: last.record.completion.retired,
    erased: facts.length - partly, partly_erased: partly, owed: all('owed').length,
    withheld: all('withheld').reduce((sum, withheld) => sum + Number(withheld.facts), 0),
    earlier_copies: earlierCopies(rotation, [...all('entries').flatMap((erased) => erased.blobs), ...all('uncited'), ...all('named')]),
    ...readAnswers(last.record.completion, answers),
  };
}

export function checkProof(proof, key, witnesses = []) {
  demand(proof.format === 'lacuna-proof/1', 'unsupported-version');
  demand(proof.entries?.length > 0, 'inclusion');
  const paths = proof.entries.map((inclusion) => parsePath(inclusion.tlog_proof));
  const { note } = paths[0];
  const checkpoint = openCheckpoint(note, key);
  demand(checkpoint, 'signature');
  demand(!proof.origin || proof.origin === checkpoint.origin, 'signature');
  const witnessKeys = witnesses.map(parseWitness);
  const witnessed = witnessKeys.map((witness) => cosignedAt(note, witness));
  demand(witnessed.every(Boolean), 'witness');
  demand(paths.every((path) => path.note === note), 'checkpoints');
  const entries = paths.map(({ index, hashes }, i) => {
    const bytes = base64(proof.entries[i].entry);
    demand(index < checkpoint.size && climb(leafHash(bytes), index, checkpoint.size, hashes)?.equals(checkpoint.root), 'inclusion');
    const entry = decodeEntry(bytes);
    demand(entry.seq === BigInt(index), 'inclusion');
    return entry;
  });
  const stream = streamName(entries[0].fact, proof.stream_name);
  const disclosed = proof.disclosure && checkDisclosure(proof.disclosure, entries, stream);
  const certificate = proof.certificate ? checkCertificate(entries) : undefined;
  demand(witnessKeys.every((witness) => witness.supported), 'unsupported-witness'); // last, so that it hides no finding
  return { seq: paths[0].index, origin: checkpoint.origin, size: checkpoint.size, witnessed, stream, ...disclosed, certificate };
}
