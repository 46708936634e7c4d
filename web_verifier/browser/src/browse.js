// Look-up and filters on the listing pages. All of it is the host's word; a permalink does the checking.
import { button, counted, field, h, number, show } from "./dom.js";
import { carryTrust, withTrust } from "./fragment.js";

const [BUNDLE, SHARD_LINES, PAGE] = [256, 1024, 100];
const ROOT = new URL("..", document.currentScript.src).href;
const parser = window.trustedTypes?.createPolicy("listing", { createHTML: (text) => text });

async function read(path) {
  const response = await fetch(ROOT + path, { cache: "no-cache" });
  if (!response.ok && ![403, 404].includes(response.status)) throw new Error(`the host answered ${response.status}`);
  return response.ok ? response.text() : "";
}

function spell(n) {
  const groups = number(n).split(",").map((group) => group.padStart(3, "0"));
  return groups.map((group, at) => (at < groups.length - 1 ? `x${group}` : group)).join("/");
}

async function idsStartingWith(prefix) {
  const found = new Set();
  for (let depth = 1; depth <= prefix.length; depth++) {
    const lines = (await read(`index/${[...prefix.slice(0, depth)].join("/")}.txt`)).split("\n");
    for (const line of lines) if (line.startsWith(prefix) && /^[0-9a-f]{64} \d+$/.test(line)) found.add(line.slice(0, 64));
    if (lines.length <= SHARD_LINES) return { ids: [...found], complete: true };
  }
  return { ids: [...found], complete: false };
}

function lookUp(place) {
  const size = Number(place.dataset.size);
  const linkTo = (id) =>
    withTrust(ROOT + (place.dataset.pages && id.length === 64 ? `c/${id.slice(0, 2)}/${id}.html` : `verify/index.html#id=${id}`));
  const [input, results] = [h("input", { type: "search", required: true, spellcheck: "false" }), h("div", { role: "status" })];
  const onsubmit = async (event) => {
    event.preventDefault();
    const text = input.value.toLowerCase().replace(/[\s,#]/g, "");
    if (!/^[0-9a-f]{1,64}$/.test(text)) return show(results, h("p", "Give an entry number, or the start of a capsule id."));
    if (text.length === 64) return location.assign(linkTo(text));
    const entry = /^(0|[1-9]\d*)$/.test(text) && Number(text) < size;
    try {
      const { ids, complete } = entry && text.length < 4 ? { ids: [], complete: true } : await idsStartingWith(text);
      const hits = [...(entry ? [text] : []), ...ids];
      if (hits.length === 1 && complete) return location.assign(linkTo(hits[0]));
      const links = hits.slice(0, 20).map((id) => h("li.id", h("a", { href: linkTo(id) }, id === text ? `Entry ${id}` : id)));
      const note = hits.length > 20 || !complete ? "There may be more. Type more of the id." : hits.length ? "" : "The host's index lists nothing for that.";
      show(results, h("ul", links), h("p", note));
    } catch (error) {
      show(results, h("p", `The look-up failed: ${error.message}.`));
    }
  };
  show(place, h("form.inline", { onsubmit, role: "search" }, field("Capsule id, its first digits, or an entry number", input), h("button.main", "Look up")), results);
}

/** Matching rows, newest first. A page is fetched only if its facets allow a match. */
async function* matches(size, wanted, onPage) {
  const has = (values, text) => !text || !values || values.some((value) => value.toLowerCase().includes(text));
  const fits = ({ from, to, label, agent, operator }) =>
    (!wanted.from || to >= wanted.from) && (!wanted.to || (from && from <= wanted.to)) &&
    (!wanted.label || label.some((value) => value.toLowerCase() === wanted.label)) &&
    has(agent, wanted.agent) && has(operator, wanted.operator);
  const facets = {};
  for (let page = Math.ceil(size / BUNDLE) - 1; page >= 0; page--) {
    const group = Math.floor(page / BUNDLE);
    facets[group] ??= JSON.parse((await read(`list/${spell(group)}.json`)) || "{}");
    if (facets[group][page] && !fits(facets[group][page])) continue;
    onPage(page);
    const path = `list/${spell(page)}.html`;
    const text = await read(path);
    for (const row of new DOMParser().parseFromString(parser?.createHTML(text) ?? text, "text/html").querySelectorAll("tbody tr")) {
      const [, time, label, , agent, operator] = [...row.cells].map((cell) => cell.textContent.trim());
      const day = time.match(/^\d{4}-\d\d-\d\d/)?.[0] ?? "";
      if (!fits({ from: day, to: day, label: [label], agent: [agent], operator: [operator] })) continue;
      const link = row.querySelector("a");
      link.href = withTrust(new URL(link.getAttribute("href"), ROOT + path).href);
      yield row;
    }
  }
}

function filters(place) {
  const inputs = {
    operator: h("input"),
    agent: h("input"),
    label: h("select", h("option", { value: "" }, "Any"), JSON.parse(place.dataset.labels).map((label) => h("option", label))),
    from: h("input", { type: "date" }),
    to: h("input", { type: "date" }),
  };
  const [status, body] = [h("p", { role: "status" }), document.querySelector("tbody")];
  let current;
  const more = async (rows) => {
    try {
      for (let added = 0; added < PAGE; added++) {
        const { done, value } = await rows.next();
        if (rows !== current) return;
        if (done) return show(status, `${counted(body.rows.length, "entry matches", "entries match")}.`);
        body.append(value);
      }
      show(status, `The newest ${number(body.rows.length)} matches. `, button("Show more", () => more(rows)));
    } catch (error) {
      show(status, `The search stopped: ${error.message}.`);
    }
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const wanted = Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value.trim().toLowerCase()]));
    show(body);
    current = matches(Number(place.dataset.size), wanted, (page) => show(status, `Searching from entry ${number(page * BUNDLE)}…`));
    more(current);
  };
  const labels = { operator: "Operator", agent: "Agent", label: "Verdict", from: "From", to: "To" };
  show(place, h("form.inline", { onsubmit }, Object.entries(labels).map(([name, label]) => field(label, inputs[name])), h("button", "Filter")), status);
}

carryTrust(document);
for (const [id, start] of Object.entries({ lookup: lookUp, filters })) {
  const place = document.getElementById(id);
  if (place) start(place);
}
