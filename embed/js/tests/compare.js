// Holds the package's answers to the host's.
import { assert } from 'chai';
import { PolicyError } from 'spendgate';

/** Members in order of name. */
const canonical = (value) =>
  JSON.stringify(value, (_, member) =>
    member?.constructor === Object ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1))) : member,
  );

/** A decision with its two times replaced by how long its hold lasts. */
export function timeless({ evaluatedAt, expiresAt, ...rest }) {
  assert.match(evaluatedAt, /^\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z$/);
  return { ...rest, holdMs: expiresAt && Date.parse(expiresAt) - Date.parse(evaluatedAt) };
}

/** Answers each line of `name`.jsonl, and returns how many there were. */
export async function conform(files, name, answer, comparable = timeless) {
  const [lines, expected] = await Promise.all([files.lines(`${name}.jsonl`), files.lines(`${name}.expected.jsonl`)]);
  assert.equal(lines.length, expected.length);
  lines.forEach((line, index) => {
    const where = `${name}.jsonl:${index + 1}`;
    const wanted = expected[index];
    if (wanted.error === 'bad_policy') assert.throws(() => answer(line), PolicyError, wanted.message, where);
    // A line can be wrong in both ways, and then either error will do.
    else if (wanted.error) assert.oneOf(assert.throws(() => answer(line), Error, undefined, where).name, ['TypeError', 'PolicyError'], where);
    else {
      const [ours, theirs] = [answer(line), wanted].map((one) => canonical(comparable(one)));
      if (ours !== theirs) assert.fail(`${where}\n  package: ${ours}\n  host:    ${theirs}`);
    }
  });
  return lines.length;
}
