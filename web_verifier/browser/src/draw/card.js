// A capsule, drawn from the bytes that the core checked. `capsule.html` is the same card, unchecked.
import { button, fold, h, save } from "../dom.js";

export const rows = (pairs) => h("dl", pairs.map(([label, value]) => [h("dt", label), h("dd", value)]));

export function table(headings, lines) {
  const head = h("tr", headings.map((text) => h("th", { scope: "col" }, text)));
  return h("table", h("thead", head), h("tbody", lines.map((cells) => h("tr", cells.map((cell) => h("td", cell))))));
}

export function rawJson(text, id) {
  return fold("Raw JSON", () => {
    const copy = async ({ target }) => {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    };
    const actions = h("p.actions", button("Copy", copy), button("Download", () => save(`${id}.json`, text)));
    return [actions, h("pre", text)];
  });
}

export function card({ group, label, sentence, cautions, sections, assurance }, report, raw) {
  const standing = report.verdict === "verified" ? "What happened, as the record says" : "What the record says (not fully checked)";
  return h(
    "article",
    h("p.eyebrow", h(`b.${group}`, label), " ", standing),
    h("h1", sentence),
    cautions.map((text) => h("p.caution", text)),
    report.superseded_by && h("p.caution", "A later record supersedes this one. See the chain below."),
    sections.map(([title, pairs]) => [h("h2", title), rows(pairs)]),
    h("h2", "Assurance"),
    table(["Of what", "Claimed", "Derived by checking"], assurance),
    h("p.id", `This record is the capsule ${report.capsule_id}`),
    raw,
  );
}
