// Holds payments that are asked for outside office hours, so that a person sees them first.
//
//   "rules": { "office-hours": { "fromUtcHour": 8, "untilUtcHour": 18 } }
//
// Hours may run past midnight: 22 until 6 is a night shift.

/** @typedef {{ path: string, message: string }} Problem */
/** @typedef {{ name: string, verdict: 'allow' | 'hold' | 'block', detail: string }} Check */

const SETTINGS = ['fromUtcHour', 'untilUtcHour'];

let hours = { fromUtcHour: 0, untilUtcHour: 0 };

/** @param {number} hour */
const sinceOpening = (hour) => (hour - hours.fromUtcHour + 24) % 24;

export const tighten = {
  /**
   * @param {string} text
   * @returns {Problem[]}
   */
  configure(text) {
    const settings = Object(JSON.parse(text));
    const unknown = Object.keys(settings).filter((name) => !SETTINGS.includes(name));
    const wrong = SETTINGS.filter((name) => !Number.isInteger(settings[name]) || settings[name] < 0 || settings[name] > 23);
    hours = settings;
    return [
      ...unknown.map((path) => ({ path, message: `unknown setting; there are ${SETTINGS.join(' and ')}` })),
      ...wrong.map((path) => ({ path, message: 'write an hour from 0 to 23' })),
    ];
  },

  questions() {
    return [];
  },

  /**
   * @param {unknown} _action
   * @param {{ nowMs: bigint }} facts The time is a fact, since a module's own clock stands still.
   * @returns {Check[]}
   */
  evaluate(_action, facts) {
    const isOpen = sinceOpening(new Date(Number(facts.nowMs)).getUTCHours()) < sinceOpening(hours.untilUtcHour);
    const detail = `office hours are ${hours.fromUtcHour}:00 to ${hours.untilUtcHour}:00 UTC`;
    return [{ name: 'outside-office-hours', verdict: isOpen ? 'allow' : 'hold', detail }];
  },
};
