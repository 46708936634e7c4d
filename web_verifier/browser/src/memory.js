// What this browser remembers; `capsuleverify.present.browser_memory` gives it meaning.
/** @import { Memory } from "./messages.js" */

const NAME = "capsulelog/v1";
/** @returns {Memory} */
const empty = () => ({ saved: {}, seen: {}, required: {}, producers: "", services: "" });

/**
 * A page around this one could learn what is stored from the way that this one behaves, or lure a
 * click onto a button that saves. So in a frame, storage is neither read nor written.
 */
export const isFramed = top !== self;

/**
 * Set in a frame, and once storage has proved to be full or turned off.
 * @type {Memory | undefined}
 */
let unstored = isFramed ? empty() : undefined;

export const isForgetful = () => Boolean(unstored);

/** @returns {Memory} */
export function recall() {
  try {
    return (
      structuredClone(unstored) ?? { ...empty(), ...JSON.parse(localStorage.getItem(NAME) ?? "{}") }
    );
  } catch {
    return empty();
  }
}

/** @param {(memory: Memory) => unknown} change */
export function remember(change) {
  const memory = recall();
  change(memory);
  unstored = memory;
  if (isFramed) return;
  try {
    localStorage.setItem(NAME, JSON.stringify(memory));
    unstored = undefined;
  } catch {
    // It lasts as long as this page.
  }
}

/**
 * For what the reader saves. Safari clears a site's storage after a week away, unless it persists.
 * @param {(memory: Memory) => unknown} change
 */
export function rememberForGood(change) {
  remember(change);
  if (!isFramed) navigator.storage?.persist?.().catch(() => {});
}

/**
 * Apply what one answer changed, so that what another tab has seen meanwhile stays too.
 * @param {Memory["seen"]} before
 * @param {Memory["seen"]} after
 */
export function keepSeen(before, after) {
  remember(({ seen }) => {
    for (const name in before) if (!(name in after)) delete seen[name];
    for (const name in after) if (!(name in before)) seen[name] = after[name];
  });
}

/** @param {string[]} names */
export function forgetSeen(names) {
  remember(({ seen }) => {
    for (const name of names) delete seen[name];
  });
}
