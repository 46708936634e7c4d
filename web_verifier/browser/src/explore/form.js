// Explore's search box and filters. They show the question, and change only the question.
import { isOffline, logInAddress, recordAt, SITE, trustFor } from "../address.js";
import { field, form, h, show } from "../dom.js";

/** @import { Answer } from "../messages.js" */
/** @import { Control, Terms } from "../trails.js" */
/** @import { Question } from "./question.js" */

export class QueryForm {
  #question;
  #log = h("input", { type: "url", placeholder: "https://" });
  #logField = field("The log's address", this.#log);
  #names = h("datalist", { id: "action-ids" });
  #search = h("input", {
    type: "search",
    list: this.#names.id,
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
  });
  #dates = { from: h("input", { type: "date" }), to: h("input", { type: "date" }) };
  #filters = h("div.filters");
  #conditions = h("ul.chips", { "aria-label": "What you asked" });
  /** What the filters were drawn from. Drawing them again would take the focus away. */
  #offered = "";
  /**
   * Until the reader chooses columns, the core does.
   * @type {string[]}
   */
  #columns = [];

  /** @param {Question} question @param {HTMLElement[]} files Where the reader's own files go. */
  constructor(question, files) {
    this.#question = question;
    for (const [term, date] of Object.entries(this.#dates)) {
      // A date changes with each digit of its year.
      date.onchange = () =>
        !date.value.startsWith("0") && question.change({ [term]: date.value ? [date.value] : [] });
    }
    this.element = h(
      "div.explore",
      h("h1", "Explore what the agents did"),
      form(
        "form.inline",
        () => this.#submit(),
        { role: "search" },
        this.#logField,
        field("An order number, a name, a record's id or a link", this.#search),
        this.#names,
        h("button.main", "Search"),
      ),
      h(
        "details",
        h("summary", "Filter by outcome, agent, date and more"),
        this.#filters,
        h("div.inline.dates", field("From", this.#dates.from), field("To", this.#dates.to)),
      ),
      files,
      this.#conditions,
    );
  }

  /** Show the question that is being asked. */
  show() {
    const { terms } = this.#question;
    this.#log.value = logInAddress();
    this.#logField.hidden = !isOffline && logInAddress() === SITE;
    this.#search.value = terms.q?.join(",") ?? "";
    for (const [term, date] of Object.entries(this.#dates)) {
      const day = terms[term]?.[0]?.slice(0, 10) ?? "";
      if (date.value !== day) date.value = day;
    }
    this.#tick();
    show(this.#conditions);
  }

  /** Offer what the verified records hold, and nothing else. @param {Answer} answer */
  offer({ found, conditions = [] }) {
    this.#columns = found?.columns ?? [];
    this.#tick();
    const chips = conditions.map(({ label, terms }) => this.#question.link(terms, label));
    for (const chip of chips) chip.className = "remove";
    show(this.#conditions, ...chips.map((chip) => h("li", chip)));
    const { controls = [], action_ids: ids = [] } = found ?? {};
    show(this.#names, ...ids.map((value) => h("option", { value })));
    if (this.#offered === JSON.stringify(controls)) return;
    this.#offered = JSON.stringify(controls);
    const open = [...this.#filters.querySelectorAll("[open]")].map(({ id }) => id);
    show(this.#filters, ...controls.map((one) => this.#filter(one, open)));
    this.#tick();
  }

  /** @param {Control} control @param {string[]} open */
  #filter({ term, title, options, more }, open) {
    const id = `filter-${term}`;
    const boxes = options.map(([value, label]) =>
      h("label.tick", h("input", { type: "checkbox", name: term, value }), h("bdi", label)),
    );
    const list = h("div", { role: "group", "aria-label": title }, boxes);
    list.onchange = () => {
      const ticked = [...list.querySelectorAll("input")].filter((box) => box.checked);
      this.#question.change({ [term]: ticked.map((box) => box.value) });
    };
    const rest = more > 0 && h("p.small", "The search box finds the rarer names.");
    return h("details", { id, open: open.includes(id) }, h("summary", title), list, rest);
  }

  #tick() {
    /** @type {Terms} */
    const terms = { field: this.#columns, ...this.#question.terms };
    for (const box of this.#filters.querySelectorAll("input")) {
      box.checked = terms[box.name]?.includes(box.value) ?? false;
    }
  }

  #submit() {
    const [log, text] = [this.#log.value, this.#search.value.trim()];
    const record = recordAt(text);
    if (record) {
      const q = /^\d{1,19}$/.test(record.id) ? `entry ${record.id}` : record.id;
      return this.#question.ask({ q: [q] }, record.trust, record.log);
    }
    const { terms } = this.#question;
    const asked = text ? { ...terms, q: [text], action: [], capsule: [] } : { ...terms, q: [] };
    this.#question.ask(asked, trustFor(log), log);
  }
}
