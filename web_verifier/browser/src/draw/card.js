// A capsule, drawn from the bytes that the core checked. `capsule.html` is the same card, unchecked.
import { button, definitions, fold, h, table } from "../dom.js";
import { save } from "../files.js";
/** @import { Card } from "../messages.js" */
/** @import { Report } from "../report.js" */

/** @param {string} text @param {string} fileName */
export function rawJson(text, fileName) {
  return fold("Raw JSON", () => {
    const copy = button("Copy", async () => {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    });
    return [
      h(
        "p.actions",
        copy,
        button("Download", () => save(fileName, text)),
      ),
      h("pre", text),
    ];
  });
}

/** @param {Card} card @param {Report} report @param {HTMLElement} raw */
export function card({ group, label, sentence, cautions, sections, assurance }, report, raw) {
  const standing =
    report.verdict === "verified"
      ? "What happened, as the record says"
      : "What the record says (not fully checked)";
  return h(
    "article",
    h("p.eyebrow", h("b", { class: group }, label), " ", standing),
    h("h1", sentence),
    cautions.map((text) => h("p.caution", text)),
    report.signers?.length === 0 &&
      h("p.caution", "Nobody signed this record, so nothing shows who wrote it."),
    report.superseded_by &&
      h("p.caution", "A later record supersedes this one. See the chain below."),
    sections.map(([title, pairs]) => [h("h2", title), definitions(pairs)]),
    h("h2", "Assurance"),
    table(["Of what", "Claimed", "Derived by checking"], assurance),
    h("p.id", `This record is the capsule ${report.capsule_id}`),
    raw,
  );
}
