// docs/format.md, "Rules" and "Proofs": consumers, and their answers to an erasure.

import { isDeepStrictEqual } from 'node:util';
import { demand } from './failure.mjs';

export class Consumers {
  all = new Map(); // by seq, the removed ones too

  inForce = (seq) => this.all.has(seq) && !this.all.get(seq).dismissal;

  allows({ seq, principal, record: { completion, consumer, confirmation, dismissal } }) {
    if (completion) return completion.consumers.every((listed) => this.wasInForce(listed, completion.erasure));
    if (consumer?.name) return ![...this.all.values()].some((other) => !other.dismissal && other.name === consumer.name);
    if (consumer) return this.inForce(consumer.amends);
    if (dismissal) return this.inForce(dismissal.consumer);
    return !confirmation || (this.inForce(confirmation.consumer) && isDeepStrictEqual(this.all.get(confirmation.consumer).principal, principal)
      && confirmation.erasures.every((erasure) => confirmation.consumer < erasure && erasure < seq));
  }

  wasInForce({ consumer, name }, erasure) {
    const known = this.all.get(consumer);
    return known?.name === name && consumer < erasure && (!known.dismissal || known.dismissal > erasure);
  }

  add({ seq, principal, record: { consumer, dismissal } }) {
    if (consumer?.name) this.all.set(seq, { name: consumer.name, principal });
    if (dismissal) this.all.get(dismissal.consumer).dismissal = seq;
  }
}

export const isAnswer = ({ record }) => Boolean(record?.confirmation ?? record?.dismissal);

export function readAnswers(completion, answers) {
  const states = new Map(completion.consumers.map(({ consumer }) => [consumer, 'unconfirmed']));
  for (const { record: { confirmation, dismissal } } of answers) {
    const { consumer } = confirmation ?? dismissal;
    demand(states.get(consumer) === 'unconfirmed' && (dismissal || confirmation.erasures.includes(completion.erasure)), 'certificate');
    states.set(consumer, confirmation ? 'confirmed' : 'removed_unconfirmed');
  }
  const named = (state) => [state, completion.consumers.filter(({ consumer }) => states.get(consumer) === state).map(({ name }) => name)];
  return Object.fromEntries(['unconfirmed', 'confirmed', 'removed_unconfirmed'].map(named));
}
