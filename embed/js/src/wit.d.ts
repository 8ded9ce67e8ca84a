// The contract in wit/spendgate.wit, as jco maps it to JavaScript.
import type { Policy } from '../generated/interfaces/exports/spendgate-policy-evaluate.js';
import type { Action, Check, Facts, Question } from '../generated/interfaces/spendgate-policy-types.js';

export type * from '../generated/interfaces/spendgate-policy-types.js';
export type { Identity, Judgement, Policy, Prepared, Reading, Refusal, Request } from '../generated/interfaces/exports/spendgate-policy-evaluate.js';

/** An evaluator with its policy configured. */
export type Evaluator = Pick<Policy, 'terms' | 'describe' | 'prepare' | 'evaluate'>;

/** A rule with its settings configured. */
export interface Rule {
  questions(action: Action): Question[];
  evaluate(action: Action, facts: Facts): Check[];
}
