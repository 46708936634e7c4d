// Filtering the host's listings. It is quick at any size of log, and proves nothing.
import { fragment, go, SITE, valueIn, withTrust } from "../address.js";
import { button, field, form, h, show } from "../dom.js";
import { counted, messageOf, number } from "../words.js";
import { read } from "./read.js";

/** @import { Child } from "../dom.js" */
/** @typedef {Record<"operator" | "agent" | "label" | "from" | "to", string>} Wanted Made `plain`. */
/**
 * What a page or a row holds. A list is null if it would be too long.
 * @typedef {{ from: string, to: string } & Record<"label" | "agent" | "operator", string[] | null>} Facets
 */

const [BUNDLE, PAGE] = [256, 100];
const parser = window.trustedTypes?.createPolicy("listing", { createHTML: (text) => text });

/**
 * As tiles are numbered: 1234067 is x001/x234/067.
 * @param {number} n
 */
function spell(n) {
  const groups = number(n)
    .split(",")
    .map((group) => group.padStart(3, "0"));
  return groups.map((group, at) => (at < groups.length - 1 ? `x${group}` : group)).join("/");
}

/** Without its case, and with single spaces. @param {string} text */
const plain = (text) => text.trim().toLowerCase().replace(/\s+/g, " ");

/**
 * Whole words only, so that `agent@v1` is not found in `agent@v10`.
 * @param {string[] | null} names
 * @param {string} words
 */
const has = (names, words) =>
  !words || !names || names.some((name) => ` ${plain(name)} `.includes(` ${words} `));

/** @param {Facets} facets @param {Wanted} wanted */
const fits = ({ from, to, label, agent, operator }, wanted) =>
  (!wanted.from || to >= wanted.from) &&
  (!wanted.to || (from && from <= wanted.to)) &&
  (!wanted.label || !label || label.some((value) => plain(value) === wanted.label)) &&
  has(agent, wanted.agent) &&
  has(operator, wanted.operator);

/**
 * A row's attributes hold what its cells cut short or spell otherwise.
 * @param {HTMLTableRowElement} row
 * @returns {Facets}
 */
function facetsOf({ cells, dataset }) {
  const [, time = "", label = "", , agent = "", operator = ""] = [...cells].map((cell) =>
    cell.textContent.trim(),
  );
  const day = time.match(/^\d{4}-\d\d-\d\d/)?.[0] ?? "";
  return {
    from: day,
    to: day,
    label: [label],
    agent: [dataset.agent ?? agent],
    operator: [dataset.operator ?? operator],
  };
}

/**
 * A listing's rows, or null if the host gives none, or some other page.
 * @param {number} page
 */
async function rowsOf(page) {
  const path = `list/${spell(page)}.html`;
  const text = await read(path);
  if (text === null) return null;
  const html = /** @type {string} */ (/** @type {unknown} */ (parser?.createHTML(text) ?? text));
  const parsed = new DOMParser().parseFromString(html, "text/html");
  if (parsed.getElementById("lookup")) return null; // Some hosts answer with the home page.
  for (const link of parsed.querySelectorAll("a")) {
    link.href = withTrust(new URL(link.getAttribute("href") ?? "", SITE + path).href);
  }
  return parsed.querySelector("tbody")?.querySelectorAll("tr") ?? [];
}

/** One search of the listings, newest first. A page is fetched only if its facets allow a match. */
class Search {
  /**
   * The first entry of each page that should have been read, and was not given.
   * @type {number[]}
   */
  gaps = [];

  /** @param {number} size @param {Wanted} wanted @param {(first: number) => void} onPage */
  constructor(size, wanted, onPage) {
    this.rows = this.#matches(size, wanted, onPage);
  }

  /** @param {number} size @param {Wanted} wanted @param {(first: number) => void} onPage */
  async *#matches(size, wanted, onPage) {
    /** @type {Record<number, Record<number, Facets>>} */
    const facets = {};
    for (let page = Math.ceil(size / BUNDLE) - 1; page >= 0; page--) {
      const group = Math.floor(page / BUNDLE);
      facets[group] ??= JSON.parse((await read(`list/${spell(group)}.json`)) || "{}");
      if (facets[group][page] && !fits(facets[group][page], wanted)) continue;
      onPage(page * BUNDLE);
      const rows = await rowsOf(page);
      if (!rows) this.gaps.unshift(page * BUNDLE);
      for (const row of rows ?? []) if (fits(facetsOf(row), wanted)) yield row;
    }
  }
}

/** @param {number[]} gaps */
const shortfall = (gaps) =>
  gaps.length > 0 &&
  h(
    "p.caution",
    `This result is not whole: the host did not give ${counted(gaps.length, "page")} of the listing, starting with the entries from ${number(gaps[0])}.`,
  );

/** The filter is in the page's address, so Back, a reload and a shared link all keep it. */
export class Filters {
  #size;
  #controls;
  #status = h("div", { role: "status" });
  #body = document.querySelector("tbody") ?? h("tbody");
  /** The rows that the page came with. */
  #recent = [...this.#body.rows];
  /** @type {Search | undefined} */
  #search;

  /** @param {HTMLElement} place */
  constructor(place) {
    /** @type {string[]} */
    const labels = JSON.parse(place.dataset.labels ?? "[]");
    const options = labels.map((text) => h("option", text));
    this.#size = Number(place.dataset.size);
    this.#controls = {
      operator: h("input", { type: "text" }),
      agent: h("input", { type: "text" }),
      label: h("select", h("option", { value: "" }, "Any"), options),
      from: h("input", { type: "date" }),
      to: h("input", { type: "date" }),
    };
    const { operator, agent, label, from, to } = this.#controls;
    const fields = Object.entries({
      Operator: operator,
      Agent: agent,
      Step: label,
      From: from,
      To: to,
    }).map(([text, control]) => field(text, control));
    const submitted = () => {
      const values = Object.entries(this.#controls).map(([name, one]) => [name, one.value.trim()]);
      go(location.pathname + fragment(Object.fromEntries(values)));
    };
    show(place, form("form.inline", submitted, fields, h("button", "Filter")), this.#status);
    // Back from a record returns to the same place in the list.
    this.#body.onclick = () =>
      history.replaceState({ top: scrollY, rows: this.#body.rows.length }, "");
    addEventListener("popstate", () => this.#followAddress());
    // A browser may put back what was typed, or nothing, once the page has loaded.
    addEventListener("pageshow", () => this.#fill());
    this.#followAddress();
  }

  /** Show the address's filter in the form, and give it. */
  #fill() {
    const values = Object.entries(this.#controls).map(([name, control]) => {
      control.value = valueIn(name);
      return [name, plain(control.value)];
    });
    return /** @type {Wanted} */ (Object.fromEntries(values));
  }

  async #followAddress() {
    const wanted = this.#fill();
    if (!Object.values(wanted).some(Boolean)) {
      this.#search = undefined;
      show(this.#status);
      return show(this.#body, this.#recent);
    }
    const search = new Search(this.#size, wanted, (first) => {
      if (search !== this.#search) return;
      show(this.#status, h("p", `Searching from entry ${number(first)}…`));
    });
    this.#search = search;
    show(this.#body);
    await this.#more(search, Math.max(PAGE, history.state?.rows ?? 0));
    if (search === this.#search && history.state?.top) scrollTo(0, history.state.top);
  }

  /** @param {Search} search @param {number} count */
  async #more(search, count) {
    const { rows } = this.#body;
    const first = rows.length;
    /** @param {Child[]} words */
    const tell = (...words) => show(this.#status, h("p", words), shortfall(search.gaps));
    try {
      for (let added = 0; added < count; added++) {
        const { done, value } = await search.rows.next();
        if (search !== this.#search) return;
        if (done) return tell(`${counted(rows.length, "entry matches", "entries match")}.`);
        this.#body.append(value);
      }
      const next = button("Show more", () => this.#more(search, PAGE));
      tell(`The newest ${number(rows.length)} matches. `, next);
    } catch (error) {
      if (search !== this.#search) return;
      show(this.#status, h("p.caution", `The search stopped: ${messageOf(error)}.`));
    } finally {
      // The button that had the focus is gone.
      if (first && search === this.#search)
        (rows[first] ?? rows[first - 1]).querySelector("a")?.focus();
    }
  }
}
