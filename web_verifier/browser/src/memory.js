// What this browser remembers; `capsuleverify.present.browser_memory` gives it meaning.
/** @import { Memory } from "./messages.js" */

const NAME = "capsulelog/v1";
/**
 * Set once storage has proved to be full or turned off.
 * @type {Memory | undefined}
 */
let unstored;

export const isForgetful = () => Boolean(unstored);

/** @returns {Memory} */
export function recall() {
  const empty = { saved: {}, seen: {}, producers: "", services: "" };
  try {
    return (
      structuredClone(unstored) ?? { ...empty, ...JSON.parse(localStorage.getItem(NAME) ?? "{}") }
    );
  } catch {
    return empty;
  }
}

/** @param {(memory: Memory) => unknown} change */
export function remember(change) {
  const memory = recall();
  change(memory);
  try {
    localStorage.setItem(NAME, JSON.stringify(memory));
    unstored = undefined;
  } catch {
    unstored = memory;
  }
}

/**
 * If another tab has moved a log on meanwhile, its checkpoint stays.
 * @param {Memory["seen"]} before
 * @param {Memory["seen"]} after
 */
export function keepCheckpoints(before, after) {
  remember(({ seen }) => {
    for (const key in after) if (seen[key] === before[key]) seen[key] = after[key];
  });
}
