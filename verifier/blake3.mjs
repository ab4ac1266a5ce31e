// BLAKE3 with 32 bytes of output, which Node's crypto module lacks.

const IV = [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];
const PERMUTATION = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];
const QUARTERS = [
  [0, 4, 8, 12], [1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15],
  [0, 5, 10, 15], [1, 6, 11, 12], [2, 7, 8, 13], [3, 4, 9, 14],
];
const [CHUNK_START, CHUNK_END, PARENT, ROOT] = [1, 2, 4, 8];
const [BLOCK, CHUNK] = [64, 1024];

const rotate = (word, bits) => (word >>> bits) | (word << (32 - bits));

function compress(chaining, words, counter, length, flags) {
  const v = Uint32Array.of(...chaining, ...IV.slice(0, 4), counter, counter / 2 ** 32, length, flags);
  for (let round = 0; round < 7; round++) {
    QUARTERS.forEach(([a, b, c, d], i) => {
      for (const [word, first, second] of [[words[2 * i], 16, 12], [words[2 * i + 1], 8, 7]]) {
        v[a] += v[b] + word;
        v[d] = rotate(v[d] ^ v[a], first);
        v[c] += v[d];
        v[b] = rotate(v[b] ^ v[c], second);
      }
    });
    words = PERMUTATION.map((i) => words[i]);
  }
  return IV.map((_, i) => (v[i] ^ v[i + 8]) >>> 0);
}

function chunk(bytes, index, root) {
  let chaining = IV;
  for (let at = 0; at === 0 || at < bytes.length; at += BLOCK) {
    const block = Buffer.alloc(BLOCK);
    const length = bytes.subarray(at, at + BLOCK).copy(block);
    const flags = (at === 0 ? CHUNK_START : 0) | (at + BLOCK >= bytes.length ? CHUNK_END | root : 0);
    chaining = compress(chaining, Array.from({ length: 16 }, (_, i) => block.readUInt32LE(4 * i)), index, length, flags);
  }
  return chaining;
}

function subtree(bytes, index, root) {
  if (bytes.length <= CHUNK) return chunk(bytes, index, root);
  let left = CHUNK;
  while (2 * left < bytes.length) left *= 2;
  const children = [...subtree(bytes.subarray(0, left), index, 0), ...subtree(bytes.subarray(left), index + left / CHUNK, 0)];
  return compress(IV, children, 0, BLOCK, PARENT | root);
}

export function blake3(...parts) {
  const hash = Buffer.alloc(32);
  subtree(Buffer.concat(parts), 0, ROOT).forEach((word, i) => hash.writeUInt32LE(word, 4 * i));
  return hash;
}
