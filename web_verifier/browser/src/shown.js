// The capsules and values that a link carries. Browsers store their addresses, so this script puts
// them in none. They stay in memory, and a step of the history holds only a name for them.

/** @type {Map<number, string>} */
const held = new Map();

/**
 * The state for a step of the history at which this is shown.
 * @param {string} [show]
 */
export function showing(show) {
  if (show === undefined) return null;
  const shown = Math.random();
  held.set(shown, show);
  return { shown };
}

/** What the present step shows, besides what its address says. */
export const shownHere = () => held.get(history.state?.shown);
