// docs/format.md, "Rules". It keeps every entry in memory.

import { openCheckpoint, rootOf } from './checkpoint.mjs';
import { OWN, ascending } from './entry.mjs';

function cites({ fact, record }) {
  const refs = fact ? [fact.payload, fact.view, fact.projection, ...fact.subjects, fact.actor, fact.signature]
    : [record.reason, record.hold?.subject, record.upload?.blob];
  return refs.filter(Boolean);
}

const ownBlobs = (e) => (e.fact ? cites(e) : [e.record.reason]).filter((ref) => ref?.sharing === OWN);
const links = ({ fact }) => (fact ? [...fact.derived_from, ...(fact.supersedes ? [fact.supersedes] : [])] : []);
const ids = (refs) => refs.map((ref) => `${ref.number}/${ref.key_check}`).join();
const byReference = ({ erasure, expiry } = {}) => [erasure?.uncited, erasure?.named, expiry?.blobs].flatMap((refs) => refs ?? []);

export class History {
  key;
  entries = [];
  leaves = [];
  origins = new Set();
  revisions = new Map();
  citing = new Map();
  cascaded = new Map(); // by erased entry
  shredded = new Set();
  holds = new Map();
  retentions = new Map();
  credentials = new Map();
  incomplete = new Set();
  due; // the part of an erasure that must come next

  // One rule looks ahead, so the history is shown all records first.
  constructor(records) {
    const erased = records.flatMap((r) => r.erasure?.entries ?? []);
    this.owners = new Map(erased.flatMap(({ seq, blobs }) => blobs.map((id) => [id.number, seq])));
    this.expired = new Set(records.flatMap((r) => r.expiry?.blobs ?? []).map((ref) => ref.number));
  }

  allows(e) {
    const { record = {} } = e;
    const part = record.erasure;
    const mayCite = (ref) => !this.shredded.has(ref.number) && (ref === record.upload?.blob
      || ((this.owners.get(ref.number) ?? e.seq) === e.seq && (e.fact || !this.expired.has(ref.number))));
    return Boolean(record.opening) === (e.seq === 0n) && cites(e).every(mayCite)
      && (this.due ? part?.first === this.due.first && part.remaining === this.due.remaining : !part?.first)
      && (e.fact ? this.allowsFact(e) : this.allowsRecord(record, e.recorded_at));
  }

  isFact = (seq) => Boolean(this.entries[seq]?.fact);

  allowsFact(e) {
    return e.fact.revision === (this.revisions.get(e.fact.stream) ?? 0n) + 1n
      && links(e).every((seq) => this.isFact(seq) && !this.cascaded.get(seq));
  }

  allowsRecord({ erasure, completion, expiry, hold, release, credential, revocation, restoration }, at) {
    if (erasure) return this.allowsEntries(erasure.entries, at) && this.allowsBlobs(erasure, at);
    if (completion) return this.incomplete.has(completion.erasure);
    if (expiry) return expiry.blobs.every((ref) => !this.citing.has(ref.number));
    if (hold) return hold.facts.every(this.isFact);
    if (release) return this.holds.has(release.hold);
    if (credential) return ![...this.credentials.values()].includes(credential.name);
    if (revocation) return this.credentials.has(revocation.credential);
    return !restoration || this.allowsRestoration(restoration);
  }

  protects({ seq, fact, recorded_at: since }, at) {
    const holds = (h) => h.facts.includes(seq) || h.stream === fact.stream || fact.subjects.some((s) => s.number === h.subject?.number);
    const keeps = (r) => r.type === fact.type && at - since < r.keep_for_seconds * 10n ** 9n;
    return Boolean(fact) && ([...this.holds.values()].some(holds) || [...this.retentions.values()].some(keeps));
  }

  allowsEntries(entries, at) {
    return ascending(entries.map(({ seq }) => seq)) && entries.every((erased) => {
      const e = this.entries[erased.seq];
      return e && (e.fact ? !erased.record : e.record.reason && erased.record) && !this.cascaded.has(e.seq)
        && ids(erased.blobs) === ids(ownBlobs(e)) && (!erased.cascade_from || links(e).includes(erased.cascade_from))
        && !this.protects(e, at);
    });
  }

  allowsBlobs({ entries, uncited, named }, at) {
    const listed = new Set(entries.map(({ seq }) => seq));
    const staying = (ref) => (this.citing.get(ref.number) ?? []).filter(({ seq }) => !listed.has(seq) && !this.cascaded.has(seq));
    const free = ({ number }) => !this.shredded.has(number) && ![...this.holds.values()].some((h) => h.subject?.number === number);
    return uncited.every((ref) => free(ref) && staying(ref).length === 0)
      && named.every((ref) => free(ref) && !staying(ref).some((e) => this.protects(e, at)));
  }

  allowsRestoration({ origin, checkpoint, last_checkpoint: lastCheckpoint }) {
    const [kept, last] = [checkpoint, lastCheckpoint].map((note) => openCheckpoint(note.toString(), this.key));
    const isHere = (c) => c?.size === this.leaves.length && c.root.equals(rootOf(this.leaves));
    return isHere(kept) && (last?.size > kept.size || isHere(last)) && !this.origins.has(origin);
  }

  add(e, leaf) {
    this.entries.push(e);
    this.leaves.push(leaf);
    if (!e.fact) return this.addRecord(e.seq, e.record);
    this.revisions.set(e.fact.stream, e.fact.revision);
    for (const { number } of cites(e)) {
      if (!this.citing.has(number)) this.citing.set(number, []);
      this.citing.get(number).push(e);
    }
  }

  addRecord(seq, record) {
    const { erasure, completion, hold, release, retention, credential, revocation } = record;
    const keyed = record.opening ?? record.restoration;
    if (keyed) {
      this.key = keyed.key;
      this.origins.add(keyed.origin);
    }
    if (erasure) {
      const first = erasure.first || seq;
      this.incomplete.add(first);
      this.due = erasure.remaining > 0n && { first, remaining: erasure.remaining - 1n };
      erasure.entries.forEach((erased) => this.cascaded.set(erased.seq, erasure.cascade));
    }
    byReference(record).forEach((ref) => this.shredded.add(ref.number));
    if (completion) this.incomplete.delete(completion.erasure);
    if (hold) this.holds.set(seq, hold);
    if (release) this.holds.delete(release.hold);
    if (retention) this.retentions.set(`${retention.policy}\n${retention.type}`, retention);
    if (credential) this.credentials.set(seq, credential.name);
    if (revocation) this.credentials.delete(revocation.credential);
  }
}
