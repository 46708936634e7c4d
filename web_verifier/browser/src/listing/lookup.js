// Finding a record by its number or the start of its id, in the host's index.
import { permalink, verifierAt } from "../address.js";
import { field, form, h, show } from "../dom.js";
import { messageOf } from "../words.js";
import { read } from "./read.js";

const SHARD_LINES = 1024;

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
    h("input", { type: "search", required: true, spellcheck: "false" }),
    h("div", { role: "status" }),
  ];
  const submitted = async () => {
    const text = input.value.toLowerCase().replace(/[\s,#]/g, "");
    if (!/^[0-9a-f]{1,64}$/.test(text))
      return show(results, h("p", "Give an entry number, or the start of a capsule id."));
    if (text.length === 64) return location.assign(linkTo(text));
    const entry = /^(0|[1-9]\d*)$/.test(text) && Number(text) < size;
    try {
      const { ids, complete } =
        entry && text.length < 4 ? { ids: [], complete: true } : await idsStartingWith(text);
      const hits = [...(entry ? [text] : []), ...ids];
      if (hits.length === 1 && complete) return location.assign(linkTo(hits[0]));
      const links = hits
        .slice(0, 20)
        .map((id) => h("li.id", h("a", { href: linkTo(id) }, id === text ? `Entry ${id}` : id)));
      const note =
        hits.length > 20 || !complete
          ? "There may be more. Type more of the id."
          : hits.length
            ? ""
            : "The host's index lists nothing for that.";
      show(results, h("ul", links), h("p", note));
    } catch (error) {
      show(results, h("p", `The look-up failed: ${messageOf(error)}.`));
    }
  };
  show(
    place,
    form(
      "form.inline",
      submitted,
      { role: "search" },
      field("Capsule id, its first digits, or an entry number", input),
      h("button.main", "Look up"),
    ),
    results,
  );
}
