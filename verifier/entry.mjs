// The encoding of entries: docs/format.md, "Encoding". Numbers are BigInts.

import { isUtf8 } from 'node:buffer';
import { isDeepStrictEqual } from 'node:util';
import { parseKey } from './checkpoint.mjs';
import { demand } from './failure.mjs';

const well = (holds) => demand(holds, 'malformed-entry');

// Fields are numbered from 1 in the order given, or on from a number before an =. Those after a | came with format 2.
const FIELDS = {
  Entry: 'format:uint! seq:uint previous:bytes recorded_at:fixed principal:Principal! fact:Fact record:Record',
  Principal: 'name:text! source:uint! issuer:text',
  BlobRef: 'claim:bytes! number:uint! key_check:fixed sharing:uint digest_only:bool',
  Time: 'seconds:int nanos:uint',
  Label: 'key:text! value:text',
  Fact: `id:text! stream:text revision:uint type:text! media_type:text valid_from:Time valid_to:Time derived_from:[]uint
    supersedes:uint labels:[]Label payload:BlobRef! view:BlobRef projection:BlobRef engine_commit:text subjects:[]BlobRef
    actor:BlobRef signature:BlobRef | stream_name:BlobRef remainder:bytes parts:[]Part`,
  Part: 'subject:uint blob:BlobRef!',
  Record: `reason:BlobRef repeats:Repeat opening:Opening erasure:Erasure completion:Completion hold:Hold release:Release
    retention:Retention upload:Upload expiry:Expiry credential:Credential revocation:Revocation export:Export store:Store
    retirement:Retirement snapshot:Snapshot restoration:Restoration
    | upgrade:Upgrade extension:Extension repeal:Repeal request:Request rejection:Rejection rotation:Rotation
    access_digest:AccessDigest consumer:Consumer confirmation:Confirmation dismissal:Dismissal`,
  Opening: 'ledger_id:bytes! origin:text! key:string!',
  Erasure: `first:uint remaining:uint target:uint cascade:bool policy:text decided_by:Principal! entries:[]Erased
    uncited:[]BlobRef named:[]BlobRef surviving:[]uint withheld:[]Withheld
    | owed:[]Owed person:[]uint rest_of:uint approval:Approval from_types:bool`,
  Completion: 'erasure:uint stores:[]string recorded:bool retired:[]string | consumers:[]Recipient',
  Hold: 'facts:[]uint stream:text subject:BlobRef | names:[]BlobRef streams:[]text',
  Release: 'hold:uint | approval:Approval',
  Retention: `policy:text! type:text! keep_for_seconds:uint erase_after_seconds:uint
    | from_valid_from:bool from_type:text approval:Approval`,
  Upload: 'blob:BlobRef! expires_at:Time!',
  Expiry: 'blobs:[]BlobRef duplicate_of:uint',
  Credential: 'name:text! roles:[]string! token_hash:bytes! expires_at:Time',
  Revocation: 'credential:uint',
  Export: 'subject:uint stream:text disclosed:uint | stream_name:uint',
  Store: 'keys:string! data:string!',
  Retirement: 'store:uint',
  Snapshot: 'store:uint id:text! size:uint forgotten:bool',
  Restoration: 'origin:text! key:string! checkpoint:bytes last_checkpoint:bytes first_blob:uint!',
  Repeat: 'origin:text! seq:uint recorded_at:fixed',
  Erased: 'seq:uint cascade_from:uint blobs:[]BlobId record:bool | partly:bool',
  BlobId: 'number:uint key_check:fixed',
  Withheld: 'by:uint facts:uint',
  Upgrade: '',
  Extension: 'hold:uint names:[]BlobRef!',
  Repeal: 'rule:uint approval:Approval',
  Request: 'erasure:bool release:Release retention:Retention repeal:Repeal expires_at:Time!',
  Rejection: 'request:uint expired:bool',
  Rotation: 'through:uint outside:bool first_protected_blob:uint',
  Recipient: 'consumer:uint name:text!',
  Consumer: 'name:text filter:ConsumerFilter amends:uint rewind:uint restored:bool',
  ConsumerFilter: `by_subject:bool by_stream:bool names:[]BlobRef stream:text types:[]text derived_from:uint all:bool
    valid_from:Time valid_to:Time recorded_from:Time recorded_to:Time`,
  Confirmation: 'consumer:uint erasures:[]uint through:uint',
  Dismissal: 'consumer:uint',
  AccessDigest: 'day:Time! origin:text! segments:uint! digest:bytes! expires_at:Time! member:uint',
  Approval: 'request:uint by:Principal!',
  Owed: 'seq:uint cascade_from:uint parts:[]uint blob:BlobRef cause:uint!',
};

function parseFields(text) {
  let number = 0n;
  return text.split('|').flatMap((fields, i) => [...fields.matchAll(/(?:(\d+)=)?(\w+):(\[\])?(\w+)(!)?/g)]
    .map(([, given, name, list, type, required]) => {
      number = given ? BigInt(given) : number + 1n;
      return { number, name, list, type, required, since: BigInt(i + 1) };
    }));
}

const SCHEMA = Object.fromEntries(Object.entries(FIELDS).map(([message, fields]) => [message, parseFields(fields)]));

export const [OWN, SHARED, NAME, STREAM] = [0n, 1n, 2n, 3n];
export const ascending = (list, less = (a, b) => a < b) => list.every((item, i) => i === 0 || less(list[i - 1], item));
export const isText = (bytes) => isUtf8(bytes) && bytes.length <= 256 && !/\p{Cc}/u.test(bytes.toString());
const one = (...values) => values.filter(Boolean).length === 1;
const plain = (ref, sharing) => !ref || (ref.sharing === sharing && !ref.digest_only);
const content = (ref) => !ref || ref.sharing === OWN || plain(ref, SHARED);
const anyName = (ref) => plain(ref, NAME) || plain(ref, STREAM);
export const nanos = (time) => time.seconds * 10n ** 9n + time.nanos;
export const approvalOf = ({ erasure, release, retention, repeal }) => (erasure ?? release ?? retention ?? repeal)?.approval;

// The `erasure` of a request is a boolean.
const asked = ({ release, retention, repeal }) => release ?? retention ?? repeal;

export function citedByFact(f) {
  const parts = f.parts.map((part) => part.blob);
  return [f.payload, f.view, f.projection, ...f.subjects, f.actor, f.signature, f.stream_name, ...parts].filter(Boolean);
}

function hasSoundParts(f) {
  if (f.parts.length === 0) return f.remainder.length === 0;
  const refs = citedByFact(f);
  const mayShare = (a, b) => a.sharing !== OWN && isDeepStrictEqual(a, b);
  return f.remainder.length === 32 && plain(f.payload, OWN)
    && f.parts.every((part) => plain(part.blob, OWN) && part.subject < f.subjects.length) && ascending(f.parts.map((part) => part.subject))
    && refs.every((a, i) => refs.slice(0, i).every((b) => a.number !== b.number || mayShare(a, b)));
}

const hasOnlyNames = (filter = {}) => Object.entries(filter).every(([field, value]) => field === 'names' || !isSet(value));

const VALID = {
  Entry: (e) => e.previous.length === (e.seq ? 32 : 0) && one(e.fact, e.record),
  Principal: (p) => p.source <= 5n,
  BlobRef: (r, format) => r.claim.length === 32 && r.sharing <= (format === 1n ? NAME : STREAM),
  Time: (t) => t.nanos < 10n ** 9n && t.seconds >= -62135596800n && t.seconds <= 253402300799n,
  Fact: (f) => [f.payload, f.view, f.projection].every(content) && plain(f.signature, OWN)
    && [...f.subjects, f.actor].every((ref) => plain(ref, NAME)) && f.subjects.length <= 64
    && (!f.valid_from || !f.valid_to || nanos(f.valid_from) < nanos(f.valid_to))
    && ascending(f.derived_from) && f.derived_from.length <= 256
    && ascending(f.labels, (a, b) => Buffer.from(a.key).compare(Buffer.from(b.key)) < 0) && f.labels.length <= 32
    && one(f.stream, f.stream_name) && plain(f.stream_name, STREAM) && hasSoundParts(f),
  Record: ({ reason, repeats, ...kinds }) => plain(reason, OWN) && one(...Object.values(kinds))
    && (approvalOf(kinds)?.request !== 0n || Boolean(repeats)),
  Opening: (o) => o.ledger_id.length === 16 && parseKey(o.key)?.name === o.origin,
  Erasure: (e) => e.uncited.every((ref) => ref.sharing !== OWN) && (!e.first || (!e.approval && e.person.length === 0)),
  Owed: (o) => one(o.seq, o.blob) && o.cause <= 3n && (!o.blob || o.parts.length === 0),
  Hold: (h) => one(h.facts.length, h.stream || h.streams.length || (!h.subject && h.names.length), h.subject)
    && h.facts.length <= 10000 && plain(h.subject, NAME) && h.names.every(anyName) && h.streams.every(Boolean),
  Extension: (x) => x.names.every(anyName),
  Request: (r) => one(r.erasure, r.release, r.retention, r.repeal) && !asked(r)?.approval,
  Retention: (r) => one(r.keep_for_seconds, r.erase_after_seconds) && r.keep_for_seconds + r.erase_after_seconds <= 7884000000n,
  Completion: (c) => ascending(c.consumers.map(({ consumer }) => consumer)),
  Consumer: (c) => (c.amends ? !c.name && hasOnlyNames(c.filter) && (!c.restored || c.rewind > 0n)
    : /^[A-Za-z0-9][\w.-]{0,63}$/.test(c.name) && !c.rewind && !c.restored),
  ConsumerFilter: (f) => f.names.every(anyName) && f.types.every(Boolean),
  Confirmation: (c) => ascending(c.erasures),
  Upload: (u) => content(u.blob),
  AccessDigest: (a) => a.digest.length === 32,
  Credential: (c) => c.token_hash.length === 32,
  Export: (x) => one(x.subject, x.stream, x.disclosed, x.stream_name),
  Store: (s) => Math.max(Buffer.byteLength(s.keys), Buffer.byteLength(s.data)) <= 1024,
  Restoration: (r) => parseKey(r.key)?.name === r.origin,
};

class Reader {
  constructor(bytes, format) {
    this.rest = bytes;
    this.format = format;
  }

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
    const value = SCHEMA[type] ? decode(type, this.delimited(), this.format) : SCALARS[type].read(this);
    well(type !== 'bool' || value === 1n);
    well(type !== 'text' || isText(Buffer.from(value)));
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

function decode(type, bytes, format) {
  const fields = SCHEMA[type];
  const message = Object.fromEntries(fields.map((f) => [f.name, f.list ? [] : SCALARS[f.type]?.zero]));
  for (let last = 0n, reader = new Reader(bytes, format); reader.rest.length > 0;) {
    const tag = reader.varint();
    const field = fields.find(({ number }) => number === tag >> 3n);
    well(field?.since <= format);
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
  well(fields.every((f) => !f.required || isSet(message[f.name])) && (VALID[type]?.(message, format) ?? true));
  return message;
}

export function decodeEntry(bytes) {
  const reader = new Reader(bytes);
  well(reader.varint() === 8n);
  const format = reader.varint();
  demand(format <= 2n, 'unsupported-version');
  well(bytes.length <= 65535);
  return decode('Entry', bytes, format);
}
