// A query lives in the page's address, and nowhere else.
import { exploreAt, logInAddress, valueIn } from "../address.js";
/** @import { TermName, Terms } from "../trails.js" */

/** @type {Record<TermName, string>} */
export const LABELS = {
  q: "Search",
  action: "Action id contains",
  capsule: "Capsule",
  agent: "Agent",
  operator: "Operator",
  effect: "Effect",
  state: "Outcome",
  human: "Human decision",
  finding: "Finding",
  from: "From",
  to: "To",
};
export const NAMES = /** @type {TermName[]} */ (Object.keys(LABELS));

/** @returns {Terms} */
export const termsInAddress = () =>
  Object.fromEntries(NAMES.map((name) => [name, valueIn(name)]).filter(([, value]) => value));

/**
 * The address of this query with some terms changed. A blank one is dropped.
 * @param {Terms} changes
 */
export const changed = (changes) =>
  exploreAt({ log: logInAddress(), ...termsInAddress(), ...changes });
