// The Merkle tree, keys and signed notes: docs/format.md, "Checkpoints".

import { createHash, createPublicKey, verify } from 'node:crypto';

const sha256 = (...parts) => parts.reduce((hash, part) => hash.update(part), createHash('sha256')).digest();
export const base64 = (text) => Buffer.from(text ?? '', 'base64');
export const leafHash = (entry) => sha256(Buffer.of(0), entry);
const nodeHash = (left, right) => sha256(Buffer.of(1), left, right);

function leftSize(size) {
  let left = 1;
  while (2 * left < size) left *= 2;
  return left;
}

export function rootOf(leaves) {
  if (leaves.length === 1) return leaves[0];
  const left = leftSize(leaves.length);
  return nodeHash(rootOf(leaves.slice(0, left)), rootOf(leaves.slice(left)));
}

// climb returns the root that a path leads to, or nothing if it is not of the right length.
export function climb(leaf, index, size, path) {
  if (size === 1 || path.length === 0) return size === 1 && path.length === 0 ? leaf : undefined;
  const [left, sibling, lower] = [leftSize(size), path.at(-1), path.slice(0, -1)];
  const below = index < left ? climb(leaf, index, left, lower) : climb(leaf, index - left, size - left, lower);
  return below && (index < left ? nodeHash(below, sibling) : nodeHash(sibling, below));
}

export function verifyEd25519(publicKey, message, signature) {
  const key = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: publicKey.toString('base64url') } });
  return verify(null, Buffer.from(message), key, signature);
}

const [LEDGER, COSIGNER, ML_DSA] = [1, 4, 6];
const keySizes = { [LEDGER]: 32, [COSIGNER]: 32, [ML_DSA]: 1312 };
const keyId = (name, type, publicKey) => sha256(name, '\n', Buffer.of(type), publicKey).toString('hex', 0, 4);

function splitKey(text) {
  const [, name, id, encoded] = text.match(/^([^+\s]+)\+([0-9a-f]{8})\+(\S+)$/) ?? [];
  const typed = base64(encoded);
  return typed.length - 1 === keySizes[typed[0]] ? { name, id, type: typed[0], publicKey: typed.subarray(1) } : undefined;
}

// parseKey returns a ledger's key, or nothing.
export function parseKey(text) {
  const key = splitKey(text);
  return key?.type === LEDGER && key.id === keyId(key.name, LEDGER, key.publicKey) ? key : undefined;
}

// parseWitness returns a witness's key with the id that its lines have, or nothing.
export function parseWitness(text) {
  const key = splitKey(text);
  const type = key?.type === LEDGER ? COSIGNER : key?.type;
  return key && { ...key, id: keyId(key.name, type, key.publicKey), supported: type === COSIGNER };
}

// signatureBy returns a note's text, and what follows the key id in the key's line.
function signatureBy(note, key) {
  const [, text, lines = ''] = note.match(/^((?:.+\n){3})\n((?:— \S+ \S+\n)+)$/) ?? [];
  const signature = [...lines.matchAll(/— (\S+) (\S+)/g)]
    .filter(([, name]) => name === key?.name).map(([, , encoded]) => base64(encoded))
    .find((bytes) => bytes.toString('hex', 0, 4) === key.id);
  return [text, signature?.subarray(4)];
}

export const sizeOf = (note) => Number(note.match(/^.+\n([1-9]\d{0,14})\n/)?.[1]);

// openCheckpoint returns what a note states, or nothing unless the ledger's key signed it.
export function openCheckpoint(note, keyText) {
  const key = parseKey(keyText);
  const [text, signature] = signatureBy(note, key);
  if (!signature || !verifyEd25519(key.publicKey, text, signature)) return undefined;
  const [origin, , root] = text.split('\n');
  return origin === key.name && sizeOf(text) ? { origin, size: sizeOf(text), root: base64(root) } : undefined;
}

const LAST_SECOND = 253402300799n; // of the year 9999

// cosignedAt returns the time that a witness attests, or nothing. For a key that is not supported, that is only what its line says.
export function cosignedAt(note, key) {
  const [text, signature] = signatureBy(note, key);
  if (signature?.length !== 8 + (key?.supported ? 64 : 2420)) return undefined;
  const seconds = signature.readBigUInt64BE();
  if (seconds === 0n || seconds > LAST_SECOND) return undefined;
  if (key.supported && !verifyEd25519(key.publicKey, `cosignature/v1\ntime ${seconds}\n${text}`, signature.subarray(8))) return undefined;
  return new Date(Number(seconds) * 1000);
}
