// docs/format.md, "Rules". It keeps every entry in memory.

import { openCheckpoint, rootOf } from './checkpoint.mjs';
import { Consumers } from './consumers.mjs';
import { OWN, ascending, citedByFact } from './entry.mjs';
import { Standing, heldNames, streamOf } from './standing.mjs';

const citedByRecord = (r) => [r.reason, ...heldNames(r), ...(r.consumer?.filter?.names ?? []), r.upload?.blob].filter(Boolean);
const cites = ({ fact, record }) => (fact ? citedByFact(fact) : citedByRecord(record));
const isPart = (fact, number) => Boolean(fact?.parts.some((part) => part.blob.number === number));
const isPiece = (fact, number) => fact.parts.length > 0 && (fact.payload.number === number || isPart(fact, number));
const context = (fact) => [fact.view, fact.projection].filter(Boolean).map((ref) => ref.number);
const partlyTaken = (entries) => entries.filter((erased) => erased.partly).flatMap((erased) => erased.blobs.map((id) => id.number));
const ownBlobs = (e) => (e.fact ? cites(e) : [e.record.reason]).filter((ref) => ref?.sharing === OWN);
const links = ({ fact }) => (fact ? [...fact.derived_from, ...(fact.supersedes ? [fact.supersedes] : [])] : []);
const ids = (refs) => refs.map((ref) => `${ref.number}/${ref.key_check}`).join();
const byReference = ({ erasure, expiry } = {}) => [erasure?.uncited, erasure?.named, expiry?.blobs].flatMap((refs) => refs ?? []);

export class History {
  key;
  format;
  entries = [];
  leaves = [];
  origins = new Set();
  revisions = new Map();
  citing = new Map();
  cascaded = new Map(); // by wholly erased entry
  shredded = new Set();
  standing = new Standing();
  consumers = new Consumers();
  credentials = new Map();
  incomplete = new Set();
  erasures = new Set();
  due; // the entry of an erasure that must come next
  unaccounted = []; // the context that the erasure under way has yet to shred, or to list as surviving
  restoring = false;

  // One rule looks ahead, so the history is shown all records first.
  constructor(records) {
    const erased = records.flatMap((r) => r.erasure?.entries ?? []);
    this.owners = new Map(erased.flatMap(({ seq, blobs }) => blobs.map((id) => [id.number, seq])));
    this.expired = new Set(records.flatMap((r) => r.expiry?.blobs ?? []).map((ref) => ref.number));
  }

  allows(e) {
    const { record = {} } = e;
    const { erasure } = record;
    const mayCite = (ref) => !this.shredded.has(ref.number) && (ref === record.upload?.blob
      || ((this.owners.get(ref.number) ?? e.seq) === e.seq && (e.fact || !this.expired.has(ref.number))));
    return Boolean(record.opening) === (e.seq === 0n) && cites(e).every(mayCite)
      && (e.seq === 0n || e.format === this.format + (record.upgrade ? 1n : 0n))
      && (!record.repeats || e.format === 1n || this.restoring)
      && (this.due ? erasure?.first === this.due.first && erasure.remaining === this.due.remaining : !erasure?.first)
      && (e.fact ? this.allowsFact(e) : this.standing.allowsApproval(e) && this.consumers.allows(e) && this.allowsRecord(e));
  }

  isFact = (seq) => Boolean(this.entries[seq]?.fact);

  allowsFact(e) {
    return e.fact.revision === (this.revisions.get(streamOf(e.fact)) ?? 0n) + 1n
      && links(e).every((seq) => this.isFact(seq) && !this.cascaded.get(seq));
  }

  allowsRecord(e) {
    const { erasure, completion, expiry, hold, release, extension, repeal, rejection, credential, revocation, restoration } = e.record;
    if (erasure) return this.allowsErasure(e);
    if (completion) return this.incomplete.has(completion.erasure);
    if (expiry) return expiry.blobs.every((ref) => !this.citing.has(ref.number));
    if (hold) return hold.facts.every(this.isFact);
    if (release || extension) return this.standing.holds.has((release ?? extension).hold);
    if (repeal) return this.standing.retentions.has(repeal.rule);
    if (rejection) return this.standing.requests.has(rejection.request);
    if (e.record.rotation) return e.record.rotation.through <= e.seq;
    if (credential) return ![...this.credentials.values()].includes(credential.name);
    if (revocation) return this.credentials.has(revocation.credential);
    return !restoration || this.allowsRestoration(restoration);
  }

  allowsErasure(order) {
    const { erasure, repeats } = order.record;
    return ascending(erasure.entries.map(({ seq }) => seq)) && erasure.entries.every((erased) => this.allowsErased(erased, order))
      && this.allowsBlobs(order) && erasure.owed.every(({ seq }) => !seq || this.isFact(seq))
      && (repeats || !erasure.rest_of || this.erasures.has(erasure.rest_of))
      && (repeats || erasure.remaining > 0n || this.unaccountedAfter(erasure).length === 0);
  }

  allowsErased(erased, order) {
    const e = this.entries[erased.seq];
    return e && (e.fact ? !erased.record : e.record.reason && erased.record) && !this.cascaded.has(e.seq)
      && (!erased.partly || erased.blobs.some((id) => isPart(e.fact, id.number)))
      && ids(erased.blobs) === ids(this.taken(e, erased)) && (!erased.cascade_from || links(e).includes(erased.cascade_from))
      && !this.standing.protects(e, order);
  }

  taken(e, { partly, blobs }) {
    if (!e.fact?.parts.length) return ownBlobs(e);
    const isListedPart = (number) => isPart(e.fact, number) && blobs.some((id) => id.number === number);
    return ownBlobs(e).filter(({ number }) => !this.shredded.has(number) && (!partly || !isPiece(e.fact, number) || isListedPart(number)));
  }

  unaccountedAfter({ first, entries, uncited, named, surviving }) {
    const intact = (fact) => !fact.parts.some((part) => this.shredded.has(part.blob.number));
    const letGo = entries.filter((erased) => erased.partly).map(({ seq }) => this.entries[seq].fact).filter(intact).flatMap(context);
    const accounted = new Set([...partlyTaken(entries), ...[...uncited, ...named].map((ref) => ref.number), ...surviving]);
    return [...(first ? this.unaccounted : []), ...letGo].filter((number) => !accounted.has(number) && !this.shredded.has(number));
  }

  allowsBlobs(order) {
    const { entries, uncited, named } = order.record.erasure;
    const whole = new Set(entries.filter((erased) => !erased.partly).map(({ seq }) => seq));
    const taken = new Set(partlyTaken(entries));
    const gone = (number) => taken.has(number) || this.shredded.has(number);
    const goesWith = (fact, part, number) => context(fact).includes(number)
      || (fact.subjects[part.subject].number === number && fact.actor?.number !== number);
    const needing = (number) => (this.citing.get(number) ?? []).filter(({ seq, fact }) => !whole.has(seq) && !this.cascaded.has(seq)
      && !fact.parts.some((part) => gone(part.blob.number) && goesWith(fact, part, number)));
    const free = (number) => !gone(number) && !this.standing.holdsName(number);
    return uncited.every(({ number }) => free(number) && needing(number).length === 0)
      && named.every(({ number }) => free(number) && !needing(number).some((e) => isPiece(e.fact, number) || this.standing.protects(e, order)));
  }

  allowsRestoration({ origin, checkpoint, last_checkpoint: lastCheckpoint }) {
    const [kept, last] = [checkpoint, lastCheckpoint].map((note) => openCheckpoint(note.toString(), this.key));
    const isHere = (c) => c?.size === this.leaves.length && c.root.equals(rootOf(this.leaves));
    return isHere(kept) && (last?.size > kept.size || isHere(last)) && !this.origins.has(origin);
  }

  add(e, leaf) {
    this.entries.push(e);
    this.leaves.push(leaf);
    this.format = e.format;
    this.standing.add(e);
    if (!e.fact) this.consumers.add(e);
    if (!e.fact) return this.addRecord(e.seq, e.record);
    this.restoring = false;
    this.revisions.set(streamOf(e.fact), e.fact.revision);
    for (const { number } of cites(e)) {
      if (!this.citing.has(number)) this.citing.set(number, []);
      this.citing.get(number).push(e);
    }
  }

  addRecord(seq, record) {
    const { erasure, completion, credential, revocation } = record;
    const keyed = record.opening ?? record.restoration;
    if (keyed) {
      this.key = keyed.key;
      this.origins.add(keyed.origin);
    }
    if (erasure) {
      const first = erasure.first || seq;
      this.incomplete.add(first);
      this.erasures.add(first);
      this.unaccounted = this.unaccountedAfter(erasure);
      this.due = erasure.remaining > 0n && { first, remaining: erasure.remaining - 1n };
      erasure.entries.filter((erased) => !erased.partly).forEach((erased) => this.cascaded.set(erased.seq, erasure.cascade));
      partlyTaken(erasure.entries).forEach((number) => this.shredded.add(number));
    }
    if (record.restoration) this.restoring = true;
    byReference(record).forEach((ref) => this.shredded.add(ref.number));
    if (completion) this.incomplete.delete(completion.erasure);
    if (credential) this.credentials.set(seq, credential.name);
    if (revocation) this.credentials.delete(revocation.credential);
  }
}
