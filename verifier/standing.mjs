// docs/format.md, "Rules": the holds, retention rules and requests that are in force.

import { isDeepStrictEqual } from 'node:util';
import { approvalOf, nanos } from './entry.mjs';

const [DAEMON, STATED] = [1n, 5n];

export const streamOf = (fact) => (fact.stream_name ? `name ${fact.stream_name.number}` : `text ${fact.stream}`);
export const heldNames = ({ hold, extension }) => [hold?.subject, ...((hold ?? extension)?.names ?? [])].filter(Boolean);

export class Standing {
  holds = new Map(); // by seq, each with the names of its extensions
  retentions = new Map(); // by seq
  requests = new Map(); // entries, by seq
  lastOfType = new Map(); // entries, by stream and type

  holdsName = (number) => [...this.holds.values()].some((hold) => hold.names.includes(number));

  // The erasure is an entry.
  protects(e, erasure) {
    const { seq, fact } = e;
    if (!fact) return false;
    const holds = (hold) => hold.facts.includes(seq) || hold.streams.includes(fact.stream);
    const keeps = (rule) => rule.type === fact.type && rule.keep_for_seconds > 0n && !this.hasPassed(rule, e, erasure);
    return [...this.holds.values()].some(holds) || [...this.retentions.values()].some(keeps)
      || [...fact.subjects, fact.stream_name].some((name) => this.holdsName(name?.number));
  }

  hasPassed(rule, e, erasure) {
    let from = e;
    if (rule.from_type) from = erasure.record.erasure.from_types && this.lastOfType.get(`${streamOf(e.fact)}\n${rule.from_type}`);
    if (!from) return false;
    const start = rule.from_valid_from && from.fact.valid_from ? nanos(from.fact.valid_from) : from.recorded_at;
    return erasure.recorded_at >= start + rule.keep_for_seconds * 10n ** 9n;
  }

  allowsApproval({ principal, record, recorded_at: recordedAt }) {
    const approval = approvalOf(record);
    if (!approval) return true;
    if (isDeepStrictEqual(approval.by, principal) || [DAEMON, STATED].includes(approval.by.source)) return false;
    if (approval.request === 0n) return true;
    const request = this.requests.get(approval.request);
    if (!request) return false;
    const asked = request.record.request;
    const kind = ['release', 'retention', 'repeal'].find((name) => record[name]);
    return (kind ? isDeepStrictEqual(asked[kind], { ...record[kind], approval: undefined }) : Boolean(asked.erasure))
      && isDeepStrictEqual(request.principal, principal) && (record.repeats?.recorded_at ?? recordedAt) < nanos(asked.expires_at);
  }

  add(e) {
    if (e.fact) this.lastOfType.set(`${streamOf(e.fact)}\n${e.fact.type}`, e);
    else this.addRecord(e);
  }

  addRecord(e) {
    const { hold, extension, release, retention, repeal, request, rejection } = e.record;
    const names = heldNames(e.record).map((name) => name.number);
    if (hold) this.holds.set(e.seq, { facts: hold.facts, streams: [hold.stream, ...hold.streams].filter(Boolean), names });
    if (extension) this.holds.get(extension.hold).names.push(...names);
    if (release) this.holds.delete(release.hold);
    if (retention) {
      for (const [seq, old] of this.retentions) {
        if (old.policy === retention.policy && old.type === retention.type) this.retentions.delete(seq);
      }
      this.retentions.set(e.seq, retention);
    }
    if (repeal) this.retentions.delete(repeal.rule);
    if (request) this.requests.set(e.seq, e);
    this.requests.delete((rejection ?? approvalOf(e.record))?.request);
  }
}
