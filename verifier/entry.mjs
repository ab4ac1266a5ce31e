// The encoding of entries: docs/format.md, "Encoding". Numbers are BigInts.

import { isUtf8 } from 'node:buffer';
import { parseKey } from './checkpoint.mjs';
import { demand } from './failure.mjs';

const well = (holds) => demand(holds, 'malformed-entry');

// Fields are numbered from 1 in the order given.
const FIELDS = {
  Entry: 'format:uint! seq:uint previous:bytes recorded_at:fixed principal:Principal! fact:Fact record:Record',
  Principal: 'name:text! source:uint! issuer:text',
  BlobRef: 'claim:bytes! number:uint! key_check:fixed sharing:uint digest_only:bool',
  Time: 'seconds:int nanos:uint',
  Label: 'key:text! value:text',
  Fact: `id:text! stream:text! revision:uint type:text! media_type:text valid_from:Time valid_to:Time derived_from:[]uint
    supersedes:uint labels:[]Label payload:BlobRef! view:BlobRef projection:BlobRef engine_commit:text subjects:[]BlobRef
    actor:BlobRef signature:BlobRef`,
  Record: `reason:BlobRef repeats:Repeat opening:Opening erasure:Erasure completion:Completion hold:Hold release:Release
    retention:Retention upload:Upload expiry:Expiry credential:Credential revocation:Revocation export:Export store:Store
    retirement:Retirement snapshot:Snapshot restoration:Restoration`,
  Opening: 'ledger_id:bytes! origin:text! key:string!',
  Erasure: `first:uint remaining:uint target:uint cascade:bool policy:text decided_by:Principal! entries:[]Erased
    uncited:[]BlobRef named:[]BlobRef surviving:[]uint withheld:[]Withheld`,
  Completion: 'erasure:uint stores:[]string recorded:bool retired:[]string',
  Hold: 'facts:[]uint stream:text subject:BlobRef',
  Release: 'hold:uint',
  Retention: 'policy:text! type:text! keep_for_seconds:uint erase_after_seconds:uint',
  Upload: 'blob:BlobRef! expires_at:Time!',
  Expiry: 'blobs:[]BlobRef duplicate_of:uint',
  Credential: 'name:text! roles:[]string! token_hash:bytes! expires_at:Time',
  Revocation: 'credential:uint',
  Export: 'subject:uint stream:text disclosed:uint',
  Store: 'keys:string! data:string!',
  Retirement: 'store:uint',
  Snapshot: 'store:uint id:text! size:uint forgotten:bool',
  Restoration: 'origin:text! key:string! checkpoint:bytes last_checkpoint:bytes first_blob:uint!',
  Repeat: 'origin:text! seq:uint recorded_at:fixed',
  Erased: 'seq:uint cascade_from:uint blobs:[]BlobId record:bool',
  BlobId: 'number:uint key_check:fixed',
  Withheld: 'by:uint facts:uint',
};

const SCHEMA = Object.fromEntries(Object.entries(FIELDS).map(([message, fields]) => [
  message,
  [...fields.matchAll(/(\w+):(\[\])?(\w+)(!)?/g)].map(([, name, list, type, required]) => ({ name, list, type, required })),
]));

export const [OWN, SHARED, NAME] = [0n, 1n, 2n];
export const ascending = (list, less = (a, b) => a < b) => list.every((item, i) => i === 0 || less(list[i - 1], item));
const one = (...values) => values.filter(Boolean).length === 1;
const plain = (ref, sharing) => !ref || (ref.sharing === sharing && !ref.digest_only);
const content = (ref) => !ref || ref.sharing === OWN || plain(ref, SHARED);
const nanos = (time) => time.seconds * 10n ** 9n + time.nanos;

const VALID = {
  Entry: (e) => e.format === 1n && e.previous.length === (e.seq ? 32 : 0) && one(e.fact, e.record),
  Principal: (p) => p.source <= 5n,
  BlobRef: (r) => r.claim.length === 32 && r.sharing <= NAME,
  Time: (t) => t.nanos < 10n ** 9n && t.seconds >= -62135596800n && t.seconds <= 253402300799n,
  Fact: (f) => [f.payload, f.view, f.projection].every(content) && plain(f.signature, OWN)
    && [...f.subjects, f.actor].every((ref) => plain(ref, NAME)) && f.subjects.length <= 64
    && (!f.valid_from || !f.valid_to || nanos(f.valid_from) < nanos(f.valid_to))
    && ascending(f.derived_from) && f.derived_from.length <= 256
    && ascending(f.labels, (a, b) => Buffer.from(a.key).compare(Buffer.from(b.key)) < 0) && f.labels.length <= 32,
  Record: ({ reason, repeats, ...kinds }) => plain(reason, OWN) && one(...Object.values(kinds)),
  Opening: (o) => o.ledger_id.length === 16 && parseKey(o.key, 1)?.name === o.origin,
  Erasure: (e) => e.uncited.every((ref) => ref.sharing !== OWN),
  Hold: (h) => one(h.facts.length, h.stream, h.subject) && h.facts.length <= 10000 && plain(h.subject, NAME),
  Retention: (r) => one(r.keep_for_seconds, r.erase_after_seconds) && r.keep_for_seconds + r.erase_after_seconds <= 7884000000n,
  Upload: (u) => content(u.blob),
  Credential: (c) => c.token_hash.length === 32,
  Export: (x) => one(x.subject, x.stream, x.disclosed),
  Store: (s) => Math.max(Buffer.byteLength(s.keys), Buffer.byteLength(s.data)) <= 1024,
  Restoration: (r) => parseKey(r.key, 1)?.name === r.origin,
};

class Reader {
  constructor(bytes) { this.rest = bytes; }

  take(length) {
    well(length <= this.rest.length);
    const taken = this.rest.subarray(0, Number(length));
    this.rest = this.rest.subarray(taken.length);
    return taken;
  }

  varint() {
    for (let value = 0n, shift = 0n; ; shift += 7n) {
      const [byte] = this.take(1);
      value |= BigInt(byte & 0x7f) << shift;
      well(value < 2n ** 64n && (byte > 0 || shift === 0n) && shift < 64n);
      if (byte < 0x80) return value;
    }
  }

  delimited() { return this.take(this.varint()); }

  string() {
    const bytes = this.delimited();
    well(isUtf8(bytes));
    return bytes.toString();
  }

  value(type) {
    const value = SCHEMA[type] ? decode(type, this.delimited()) : SCALARS[type].read(this);
    well(type !== 'bool' || value === 1n);
    well(type !== 'text' || (Buffer.byteLength(value) <= 256 && !/\p{Cc}/u.test(value)));
    return value;
  }

  packed() {
    const list = new Reader(this.delimited());
    const values = [list.varint()];
    while (list.rest.length > 0) values.push(list.varint());
    return values;
  }
}

const SCALARS = {
  uint: { wire: 0n, zero: 0n, read: (r) => r.varint() },
  bool: { wire: 0n, zero: 0n, read: (r) => r.varint() },
  int: { wire: 0n, zero: 0n, read: (r) => BigInt.asIntN(64, r.varint()) },
  fixed: { wire: 1n, zero: 0n, read: (r) => r.take(8).readBigInt64LE() },
  bytes: { wire: 2n, zero: Buffer.alloc(0), read: (r) => r.delimited() },
  string: { wire: 2n, zero: '', read: (r) => r.string() },
  text: { wire: 2n, zero: '', read: (r) => r.string() },
};

const isSet = (value) => Boolean(value) && value.length !== 0;

function decode(type, bytes) {
  const fields = SCHEMA[type];
  const message = Object.fromEntries(fields.map((f) => [f.name, f.list ? [] : SCALARS[f.type]?.zero]));
  for (let last = 0n, reader = new Reader(bytes); reader.rest.length > 0;) {
    const tag = reader.varint();
    const field = fields[Number(tag >> 3n) - 1];
    well(field);
    const packed = field.list && field.type === 'uint';
    well((tag & 7n) === (field.list ? 2n : SCALARS[field.type]?.wire ?? 2n));
    well(tag > last || (tag === last && field.list && !packed));
    last = tag;
    if (field.list && !packed) {
      message[field.name].push(reader.value(field.type));
    } else {
      message[field.name] = packed ? reader.packed() : reader.value(field.type);
      well(isSet(message[field.name]));
    }
  }
  well(fields.every((f) => !f.required || isSet(message[f.name])) && (VALID[type]?.(message) ?? true));
  return message;
}

export function decodeEntry(bytes) {
  const reader = new Reader(bytes);
  demand(reader.varint() !== 8n || reader.varint() <= 1n, 'unsupported-version');
  well(bytes.length <= 65535);
  return decode('Entry', bytes);
}
