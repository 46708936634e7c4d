// The search box of the static pages. The host's index finds an id at once; Explore finds the rest.
import { exploreAt, permalink, recordAt, valueIn, verifierAt } from "../address.js";
import { field, form, h, show } from "../dom.js";
import { messageOf } from "../words.js";
import { read } from "./read.js";

const [SHARD_LINES, LISTED] = [1024, 20];

/** @param {string} prefix */
async function idsStartingWith(prefix) {
  /** @type {Set<string>} */
  const found = new Set();
  for (let depth = 1; depth <= prefix.length; depth++) {
    const shard = await read(`index/${[...prefix.slice(0, depth)].join("/")}.txt`);
    if (shard === null && depth === 1) throw new Error("the host did not give its index");
    const lines = (shard ?? "").split("\n");
    for (const line of lines)
      if (line.startsWith(prefix) && /^[0-9a-f]{64} \d+$/.test(line)) found.add(line.slice(0, 64));
    if (lines.length <= SHARD_LINES) return { ids: [...found], complete: true };
  }
  return { ids: [...found], complete: false };
}

/** @param {HTMLElement} place */
export function lookUp(place) {
  const size = Number(place.dataset.size);
  /** @param {string} id */
  const linkTo = (id) =>
    place.dataset.pages && id.length === 64 ? permalink(id) : verifierAt({ id });
  const [input, results] = [
    h("input", { type: "search", required: true, spellcheck: "false", autocapitalize: "off" }),
    h("div", { role: "status" }),
  ];
  const submitted = async () => {
    const typed = input.value.trim();
    const [record, search] = [recordAt(typed), exploreAt({ q: typed })];
    if (record) {
      const { log, id, trust } = record;
      return location.assign(verifierAt({ log, id, show: valueIn("show", typed) }, trust));
    }
    const text = typed.toLowerCase().replace(/[\s,#]/g, "");
    if (!/^[0-9a-f]{1,64}$/.test(text)) return location.assign(search);
    if (text.length === 64) return location.assign(linkTo(text));
    const isNumber = /^\d+$/.test(text);
    const entry = /^(0|[1-9]\d*)$/.test(text) && Number(text) < size;
    const actions = h("li", h("a", { href: search }, `Actions with “${typed}” in their id`));
    try {
      const { ids, complete } =
        isNumber && text.length < 4 ? { ids: [], complete: true } : await idsStartingWith(text);
      const hits = [...(entry ? [text] : []), ...ids];
      // Any number may be an order's. Eight hex digits of an id are hardly ever anything else.
      const isId = !isNumber && text.length >= 8;
      if (isId && ids.length === 1 && complete) return location.assign(linkTo(ids[0]));
      if (isNumber && !hits.length && complete) return location.assign(search);
      const links = hits
        .slice(0, LISTED)
        .map((id) =>
          h(
            "li",
            h("a", { href: linkTo(id) }, id === text ? `Entry ${id} of the log` : `Record ${id}`),
          ),
        );
      const more =
        (hits.length > LISTED || !complete) && h("p", "There may be more. Type more of the id.");
      const lead = hits.length
        ? "That could mean:"
        : "The host's index lists nothing for that. It could still be among:";
      show(results, h("p", lead), h("ul", actions, links), more);
    } catch (error) {
      show(results, h("p", `The look-up failed: ${messageOf(error)}.`), h("ul", actions));
    }
  };
  const label = place.dataset.private
    ? "A record's id, an entry number or a link"
    : "An order number, a name, a record's id or a link";
  show(
    place,
    form(
      "form.inline",
      submitted,
      { role: "search" },
      field(label, input),
      h("button.main", "Search"),
    ),
    results,
  );
}
