// What this browser remembers; `capsuleverify.present.browser_memory` gives it meaning.
const NAME = "capsulelog/v1";
let unstored; // Set once storage has proved to be full or turned off.

export const isForgetful = () => Boolean(unstored);

export function recall() {
  const empty = { saved: {}, seen: {}, producers: "" };
  try {
    return structuredClone(unstored) ?? { ...empty, ...JSON.parse(localStorage.getItem(NAME)) };
  } catch {
    return empty;
  }
}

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
