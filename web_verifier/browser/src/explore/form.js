// Explore's search box and filters. They show the address's query, and change only the address.
import { exploreAt, go, isOffline, logInAddress, recordAt, SITE, trustFor } from "../address.js";
import { field, form, h, show } from "../dom.js";
import { tamed } from "../words.js";
import { changed, LABELS, NAMES, termsInAddress } from "./terms.js";

/** @import { Found, TermName, Terms } from "../trails.js" */

/**
 * A name copied from a sentence brings the marks that isolated it there.
 * @param {string} text
 */
const unmarked = (text) => text.replace(/^\u2068|\u2069$/g, "");

export class QueryForm {
  #log = h("input", { type: "url", placeholder: "https://" });
  #logField = field("The log's address", this.#log);
  #search = h("input", { type: "search", spellcheck: "false" });
  #active = h("ul.chips", { "aria-label": "Filters in use" });
  /** @type {Partial<Record<TermName, HTMLInputElement | HTMLSelectElement>>} */
  #filters = {};
  /**
   * Where each filter's options go.
   * @type {Partial<Record<TermName, HTMLElement>>}
   */
  #lists = {};
  /** @type {Found["options"]} */
  #options = {};

  constructor() {
    const fields = NAMES.slice(NAMES.indexOf("agent")).map((name) => this.#filter(name));
    const open = matchMedia("(min-width: 58rem)").matches;
    this.element = h(
      "div.explore",
      h("h1", "Explore what the agents did"),
      form(
        "form",
        () => this.#submit(),
        { role: "search" },
        h(
          "div.inline",
          this.#logField,
          field("An order number, an id or its start, or a permalink", this.#search),
          h("button.main", "Search"),
        ),
        h("details", { open }, h("summary", "Filters"), h("div.filters", fields)),
      ),
      this.#active,
    );
  }

  /** @param {TermName} name */
  #filter(name) {
    const isChoice = ["state", "human", "finding"].includes(name);
    const isDate = ["from", "to"].includes(name);
    const list = h("datalist", { id: `${name}-options` });
    const control = isChoice
      ? h("select")
      : h("input", isDate ? { type: "date" } : { list: list.id, spellcheck: "false" });
    // A date changes with each digit of its year.
    control.onchange = () => !(isDate && control.value.startsWith("0")) && this.#submit();
    this.#filters[name] = control;
    this.#lists[name] = isChoice ? control : list;
    return [field(LABELS[name], control), list];
  }

  /** Show the address's query. */
  show() {
    const terms = termsInAddress();
    this.#log.value = logInAddress();
    this.#logField.hidden = !isOffline && logInAddress() === SITE;
    this.#search.value = terms.q ?? "";
    this.offer(this.#options);
    for (const name of NAMES) {
      const control = this.#filters[name];
      if (control && control.value !== (terms[name] ?? "")) control.value = terms[name] ?? "";
    }
  }

  /**
   * Offer the values that the log holds, leaving what is being typed alone.
   * @param {Found["options"]} options
   */
  offer(options) {
    this.#options = options;
    const terms = termsInAddress();
    for (const name of NAMES) {
      const [list, value] = [this.#lists[name], terms[name] ?? ""];
      if (!list) continue;
      const labels = new Map(options[name]);
      const isSelect = list instanceof HTMLSelectElement;
      if (isSelect && value && !labels.has(value)) labels.set(value, tamed(value));
      const items = [...labels].map(([one, label]) => h("option", { value: one }, label));
      show(list, isSelect && h("option", { value: "" }, "Any"), items);
      if (isSelect) list.value = value;
    }
    const chips = NAMES.filter((name) => name !== "q" && terms[name]).map((name) => {
      const value = terms[name] ?? "";
      const words =
        new Map(options[name]).get(value) ?? tamed(name === "capsule" ? value.slice(0, 12) : value);
      return h(
        "li",
        h(
          "a.remove",
          { href: changed({ [name]: "" }), title: "Remove this filter" },
          `${LABELS[name]}: `,
          h("bdi", words),
        ),
      );
    });
    show(this.#active, chips);
  }

  #submit() {
    const [log, q, before] = [this.#log.value, this.#search.value.trim(), termsInAddress()];
    const record = recordAt(q);
    if (record) return go(exploreAt({ log: record.log, q: record.id }, record.trust));
    /** @type {Terms} */
    const terms = q && q !== before.q ? { q } : { ...before, q };
    for (const name of NAMES) {
      const control = this.#filters[name];
      // A date's control cannot hold an instant that came in the address.
      const isInstant = control?.type === "date" && (before[name]?.length ?? 0) > 10;
      if (control) terms[name] = unmarked(control.value) || (isInstant ? before[name] : "");
    }
    go(exploreAt({ log, ...terms }, trustFor(log)));
  }
}
