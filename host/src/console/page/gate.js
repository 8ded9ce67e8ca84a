// Asking the console's process, and what it answers. Every string in an answer is already inert.

/**
 * @typedef {Record<string, string>} Labels by address, in lowercase
 * @typedef {{ amount: string, symbol: string, token: string | null }} Money in whole units
 * @typedef {Money & { class: string, chainId: string, counterparty: string }} Effect
 * @typedef {{ id: string, steps: number, state: string, inDoubt: boolean, since: string, expiresAt: string | null,
 *   effect: Effect | null, effects: number, isCall: boolean, isAnchor: boolean, isSignature: boolean, agent: string,
 *   reason: string | null, epoch: string, heldFor: string[], approvedBy: string[], quorum: number }} Brief
 * @typedef {{ count: number, isAll: boolean }} Count
 * @typedef {{ now: string, gate: string, mode: string, records: number, frozen: string | null, approvers: string[],
 *   bundle: { name: string, version: number, expiresAt: string | null, policyVersion: string }, held: Count,
 *   unknown: Count, changed: Brief[], place: string, key: string | null, whyNoKey: string | null, labels: Labels }} Pulse
 * @typedef {{ function: string | null, calldata: string, arguments?: string, unread?: string[] }} Call
 * @typedef {{ effects: Effect[], consequences: string[], to: string, call: Call | null, signs: string[] | null, agent: string,
 *   problems: { name: string, detail: string }[], reason: string | null, epoch: string | null, quorum: number,
 *   actionHash: string, policyVersion: string }} Particulars
 * @typedef {{ seq: number, at: string | null, event: string, detail: string }} Step
 * @typedef {{ counterparty: string, count: string, pending: string, total: Money, latest: (Money & { at: string })[] }} Past
 * @typedef {{ brief: Brief, particulars: Particulars | null, recordHash: string | null, steps: Step[], twins: Brief[],
 *   past: Past[], payees: number, detail: string, fee: string | null, labels: Labels,
 *   receipt: { transactionHash?: string, transactionLink?: string, confirmed?: boolean } }} Payment
 * @typedef {{ agent: string | null, used: string, reserved: string, left: string | null }} Figures
 * @typedef {{ symbol: string, token: string | null, chainIds: string[], isEachAgents: boolean, agent: string | null,
 *   payee: string | null, windowSeconds: number, cap: string, figures: Figures, plot: string[], agents: Figures[],
 *   agentsNotLookedAt: number }} Budget
 * @typedef {{ now: string, budgets: Budget[], labels: Labels }} Budgets
 * @typedef {{ records: number, head: string | null, checked: number, flaw: string | null }} Chain
 * @typedef {{ rows: (Step & { payment: Brief | null })[], scanned: number, next: number | null, chain: Chain | null,
 *   labels: Labels }} Trail
 * @typedef {{ element: HTMLElement, watched?: () => Brief | undefined, update?: (pulse: Pulse) => void }} View
 */

// Session storage belongs to this port and this tab.
const CODE = 'code';

export class Locked extends Error {}

export const hasCode = () => sessionStorage.getItem(CODE) !== null;

/** @param {string} code */
export function useCode(code) {
  sessionStorage.setItem(CODE, code.replace(/[^0-9a-z]/gi, ''));
}

/** @type {(asked: object) => Promise<any>} */
export async function ask(asked) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(CODE)}`, 'content-type': 'application/json' };
  const response = await fetch('api', { method: 'POST', headers, body: JSON.stringify(asked), referrerPolicy: 'same-origin' }).catch(() => {
    throw new Error('The console has stopped. Start it again in your terminal.');
  });
  const answer = await response.json();
  if (response.ok) return answer;
  if (answer.error !== 'wrong_code') throw new Error(answer.message);
  sessionStorage.removeItem(CODE);
  throw new Locked('That is not the code of the console that is running.');
}

/** @param {unknown} error */
export const causeOf = (error) => (error instanceof Error ? error.message : String(error));
