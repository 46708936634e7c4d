// What this browser remembers; `capsuleverify.memory` gives it meaning. Storage may be turned off.
const NAME = "capsulelog/v1";
let unstored = {};

export function recall() {
  try {
    return { saved: {}, seen: {}, producers: "", ...JSON.parse(localStorage.getItem(NAME)) };
  } catch {
    return { saved: {}, seen: {}, producers: "", ...unstored };
  }
}

export function remember(change) {
  const memory = recall();
  change(memory);
  try {
    localStorage.setItem(NAME, JSON.stringify(memory));
  } catch {
    unstored = memory;
  }
}
