// Runs the example rule that is written in JavaScript. A worker has no import map, so the package is named by its path.
import { Policy } from '../dist/index.js';
import { pay, replacing } from './examples.js';

export async function reasonsByHour({ bytes, key, hours }) {
  const policy = await Policy.fromBundle(bytes, { keys: [key] });
  let hour;
  const reasonsAt = (given) => {
    hour = given;
    return policy.evaluate(pay(1n)).reasons;
  };
  return replacing(Date, 'now', () => () => Date.UTC(2030, 0, 1, hour), () => hours.map(reasonsAt));
}
