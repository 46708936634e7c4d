// The document around a check. Under a verdict it holds nothing that the host wrote.
import { exploreAt, isOffline, logInAddress, SITE, verifierAt, withTrust } from "./address.js";
import { h, show } from "./dom.js";
import { takeOverStyles } from "./styles.js";

const LIMITS = [
  "A record is the agent's own account, not proof that it happened.",
  "An operator can leave a record out.",
  "A signature shows only who held a key.",
  "With no independent witness, an operator could show two histories.",
];

function header() {
  const log = logInAddress();
  /** @param {string} path @param {string} label */
  const link = (path, label) => h("a", { href: withTrust(`${SITE}${path}index.html`) }, label);
  // The site's title is the host's word. Its address is not.
  const home = isOffline
    ? h("strong", "capsulelog verifier")
    : link("", SITE.replace(/^https?:\/\/|\/$/g, ""));
  const nav = h(
    "nav",
    h("a", { href: exploreAt({ log }) }, "Explore"),
    !isOffline && [link("list/", "Records"), link("open/", "Open items")],
    h("a", { href: verifierAt({ log }) }, "Verify"),
  );
  return h("header", home, nav);
}

/**
 * The host's head is not kept even when it is empty, since a style on it can show it.
 * @param {HTMLElement} body
 */
export function replaceDocument(body) {
  const root = document.documentElement;
  for (const name of root.getAttributeNames()) root.removeAttribute(name);
  root.lang = "en";
  const head = h(
    "head",
    h("meta", { name: "viewport", content: "width=device-width" }),
    h("link", { rel: "icon", href: "data:," }),
  );
  root.replaceChildren(head, body);
}

export class Frame {
  banner = h("section", { id: "banner", role: "status", tabindex: -1, hidden: true });
  questions = h("div", { id: "questions" });
  story = h("div", { id: "story" });
  checks = h("div");
  proofs = h("div");
  aside = h("aside", { "aria-label": "Tools and keys" });
  #limits = h(
    "section",
    { id: "limits" },
    h("h2", "What is not proven"),
    h("ul", ...LIMITS.map((text) => h("li", text))),
  );
  #columns = h(
    "div",
    { id: "columns" },
    h("div", this.story, this.checks, this.#limits, this.proofs),
    this.aside,
  );
  /** What the page itself says of the verifier: the host's hash of it, or its licences. */
  #note = document.getElementById("note");
  #main = h("main", this.questions, this.banner, this.#columns, this.#note);
  #redrawn = false;

  /** Until there is a verdict, the host's header stays, and so does its copy of the record. */
  constructor() {
    takeOverStyles();
    show(this.story, document.querySelector("article.unchecked"));
    const hosts = document.querySelector("main");
    if (hosts) hosts.replaceWith(this.#main);
    else document.body.append(this.#main);
  }

  /** Whatever an earlier check drew would pass for the next one's. */
  clear() {
    if (this.#redrawn) show(this.story);
    for (const part of [this.checks, this.proofs, this.aside]) show(part);
    if (this.#note) this.#main.append(this.#note);
  }

  /**
   * Put the form above the verdict, or below all that comes with it.
   * @param {boolean} first
   */
  placeQuestions(first) {
    if (!first) this.#columns.after(this.questions);
    else if (this.#main.firstChild !== this.questions) this.#main.prepend(this.questions);
  }

  /** Put the form straight after the verdict. */
  placeQuestionsNext() {
    this.banner.after(this.questions);
  }

  /**
   * Drop all that the host wrote, wherever it is. Call it before stating a verdict.
   * @param {string} title
   */
  redraw(title) {
    if (!isOffline) this.#note?.remove();
    if (this.#redrawn) document.querySelector("header")?.replaceWith(header());
    else {
      const focused = document.activeElement;
      show(this.story);
      replaceDocument(h("body", header(), this.#main));
      if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
    }
    this.#redrawn = true;
    document.title = title;
  }
}
