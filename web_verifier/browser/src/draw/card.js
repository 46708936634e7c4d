// A capsule, drawn from the bytes that the core checked. `capsule.html` shows it unchecked.
import { button, definitions, fold, h, table } from "../dom.js";
import { save } from "../files.js";

/** @import { Card } from "../messages.js" */
/** @import { Report } from "../report.js" */

/** @param {string} text @param {string} fileName */
function rawJson(text, fileName) {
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

/**
 * Every member of the capsule.
 * @param {Card} card
 * @param {Report} report
 * @param {string} raw
 */
export const capsule = ({ sections, assurance }, { capsule_id: id }, raw) => [
  h("h2", "Details"),
  h(
    "details.printed",
    h("summary", "This record in full"),
    sections.map(([title, pairs]) => [h("h3", title), definitions(pairs)]),
    h("h3", "Assurance"),
    table(["Of what", "Claimed", "Derived by checking"], assurance),
    h("p.id", `This record is the capsule ${id}`),
  ),
  rawJson(raw, `${id}.json`),
];
