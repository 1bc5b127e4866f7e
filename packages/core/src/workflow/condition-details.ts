import type { ConditionDetails } from '../api/workflow.ts';

/** A condition's answer in its long form. */
export function detailsOf(name: string, answer: boolean | ConditionDetails): ConditionDetails {
  const details = typeof answer === 'object' && answer !== null ? answer : { met: Boolean(answer) };
  // Taking a malformed answer for "no" could delete something.
  if (typeof details.met !== 'boolean') throw new TypeError(`${name} must return true, false or { met }.`);
  return details;
}
