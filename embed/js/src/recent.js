// Keeps policies configured for callers that pass a document with every call.
import { documentText } from './document.js';
import { Policy, standardModules } from './policy.js';
import { matches, snapshot } from './snapshot.js';
import { StandardEvaluator } from './standard/evaluator.js';

const MOST_POLICIES = 64;

/** The least recently used comes first. @type {Map<string, { policy: Policy, evaluator: StandardEvaluator }>} */
const byText = new Map();
/** @type {{ taken: unknown, policy: Policy } | undefined} */
let last;

/** A document is known by its content and never by its identity, since the caller may change it. @param {unknown} document */
export function policyFor(document) {
  if (last && matches(document, last.taken)) return last.policy;
  const text = documentText(document);
  let kept = byText.get(text);
  if (!kept) {
    const evaluator = new StandardEvaluator(text);
    kept = { policy: new Policy(standardModules(text, evaluator)), evaluator };
  }
  byText.delete(text);
  byText.set(text, kept);
  if (byText.size > MOST_POLICIES) {
    const [[oldest, { evaluator }]] = byText;
    byText.delete(oldest);
    evaluator.release();
  }
  last = { taken: snapshot(document), policy: kept.policy };
  return kept.policy;
}
