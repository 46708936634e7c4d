// Where Explore's question lives: in the page's address, so that Back and sharing work.
// Browsers store their addresses, so a question about private files lives only in memory.
import { exploreAt, go, logInAddress, trustIn, valueIn } from "../address.js";
import { h } from "../dom.js";

/** @import { Child } from "../dom.js" */
/** @import { Terms } from "../trails.js" */

const NOT_TERMS = ["", "log", "key", "policy", "explore"];

/** Several values are joined by commas. A comma within one is percent-encoded. @returns {Terms} */
function termsInAddress() {
  const pairs = location.hash
    .slice(1)
    .split("&")
    .map((part) => part.split(/=(.*)/))
    .filter(([name, values]) => values && !NOT_TERMS.includes(name));
  /** @param {string} value */
  const decoded = (value) => valueIn("value", `#value=${value}`);
  return Object.fromEntries(pairs.map(([name, values]) => [name, values.split(",").map(decoded)]));
}

/** @param {Terms} terms */
export function addressOf(terms, trust = trustIn(), log = logInAddress()) {
  const parts = Object.entries(terms)
    .filter(([, values]) => values.length)
    .map(([name, values]) => `${name}=${values.map(encodeURIComponent).join(",")}`);
  return exploreAt({ log }, [...parts, ...trust]);
}

export class Question {
  /** Whether questions are kept out of the address. */
  isPrivate = false;
  /**
   * The private ones, by the name that their step in the browser's history has.
   * @type {Map<number, Terms>}
   */
  #held = new Map();

  /** @returns {Terms} */
  get terms() {
    return this.#held.get(history.state?.question) ?? termsInAddress();
  }

  /** @param {Terms} terms */
  #hold(terms) {
    const question = Math.random();
    this.#held.set(question, terms);
    return { question };
  }

  /** Take this question out of the address, and keep the next ones out. */
  makePrivate() {
    this.isPrivate = true;
    history.replaceState({ ...history.state, ...this.#hold(this.terms) }, "", addressOf({}));
  }

  /** Spell this key or policy in the address, in place of any other. @param {string[]} trust */
  carry(trust) {
    history.replaceState(history.state, "", addressOf(termsInAddress(), trust));
  }

  /** @param {Terms} terms */
  ask(terms, trust = trustIn(), log = logInAddress()) {
    if (!this.isPrivate) return go(addressOf(terms, trust, log));
    history.pushState(this.#hold(terms), "", addressOf({}, trust, log));
    go(location.href);
  }

  /** @param {Terms} changes An empty list clears its term. */
  change(changes) {
    this.ask({ ...this.terms, ...changes });
  }

  /** A link to this question with some terms changed. @param {Terms} changes @param {Child[]} content */
  link(changes, ...content) {
    const href = addressOf(this.isPrivate ? {} : { ...this.terms, ...changes });
    const link = h("a", { href }, content);
    if (this.isPrivate) {
      link.onclick = (event) => {
        event.preventDefault();
        event.stopPropagation();
        this.change(changes);
      };
    }
    return link;
  }
}
