// Filtering the host's listings. It is quick at any size of log, and proves nothing.
import { SITE, withTrust } from "../address.js";
import { button, field, form, h, show } from "../dom.js";
import { counted, messageOf, number } from "../words.js";
import { read } from "./read.js";

/**
 * @typedef {Record<"operator" | "agent" | "label" | "from" | "to", string>} Wanted In lower case.
 */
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

/**
 * Whole words only, so that `agent@v1` is not found in `agent@v10`.
 * @param {string[] | null} names
 * @param {string} words
 */
const has = (names, words) =>
  !words || !names || names.some((name) => ` ${name.toLowerCase()} `.includes(` ${words} `));

/** @param {Facets} facets @param {Wanted} wanted */
const fits = ({ from, to, label, agent, operator }, wanted) =>
  (!wanted.from || to >= wanted.from) &&
  (!wanted.to || (from && from <= wanted.to)) &&
  (!wanted.label || !label || label.some((value) => value.toLowerCase() === wanted.label)) &&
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

/** @param {HTMLElement} place */
export function filters(place) {
  /** @type {string[]} */
  const labels = JSON.parse(place.dataset.labels ?? "[]");
  const [operator, agent, from, to] = ["text", "text", "date", "date"].map((type) =>
    h("input", { type }),
  );
  const label = h(
    "select",
    h("option", { value: "" }, "Any"),
    ...labels.map((text) => h("option", text)),
  );
  const [status, body] = [
    h("div", { role: "status" }),
    document.querySelector("tbody") ?? h("tbody"),
  ];
  /** @type {Search | undefined} */
  let current;

  /** @param {Search} search */
  const more = async (search) => {
    const first = body.rows.length;
    try {
      for (let added = 0; added < PAGE; added++) {
        const { done, value } = await search.rows.next();
        if (search !== current) return;
        if (done)
          return show(
            status,
            h("p", `${counted(body.rows.length, "entry matches", "entries match")}.`),
            shortfall(search.gaps),
          );
        body.append(value);
      }
      const next = button("Show more", () => more(search));
      show(
        status,
        h("p", `The newest ${number(body.rows.length)} matches. `, next),
        shortfall(search.gaps),
      );
    } catch (error) {
      show(status, h("p.caution", `The search stopped: ${messageOf(error)}.`));
    } finally {
      // The button that had the focus is gone.
      if (first && search === current)
        (body.rows[first] ?? body.rows[first - 1]).querySelector("a")?.focus();
    }
  };
  const submitted = () => {
    const values = Object.entries({ operator, agent, label, from, to }).map(([name, input]) => [
      name,
      input.value.trim().toLowerCase(),
    ]);
    show(body);
    current = new Search(Number(place.dataset.size), Object.fromEntries(values), (first) =>
      show(status, h("p", `Searching from entry ${number(first)}…`)),
    );
    more(current);
  };
  const fields = Object.entries({
    Operator: operator,
    Agent: agent,
    Verdict: label,
    From: from,
    To: to,
  }).map(([text, input]) => field(text, input));
  show(place, form("form.inline", submitted, fields, h("button", "Filter")), status);
}
