// Keeping evidence, and comparing a private value with the record.
import { exploreAt } from "../address.js";
import { button, field, fold, form, h, section } from "../dom.js";
import { save } from "../files.js";

/** @import { Answer } from "../messages.js" */
/** @import { Page } from "../page.js" */

const MEMBERS = {
  input: "The agent's input",
  output: "The agent's output",
  request: "The request",
  response: "The response",
  reason: "The reason",
  envelope: "A Disclosure Envelope",
};

/** @param {Page} page */
function disclosureForm(page) {
  const name = h(
    "select",
    ...Object.entries(MEMBERS).map(([value, label]) => h("option", { value }, label)),
  );
  const [text, file] = [
    h("textarea", { rows: 4, spellcheck: "false", autocomplete: "off" }),
    h("input", { type: "file" }),
  ];
  /** @param {BlobPart} value */
  const compare = (value) =>
    page.check({ ...page.subject, disclosed: new File([value], name.value) });
  /** @param {DragEvent} event */
  const ondrop = (event) => {
    const dropped = event.dataTransfer?.files[0];
    if (!dropped) return;
    event.preventDefault();
    compare(dropped);
  };
  return form(
    "form",
    () => compare(file.files?.[0] ?? text.value),
    { ondrop },
    h(
      "p.small",
      "The record holds only fingerprints of these values. What you give here stays on your machine.",
    ),
    field("What is it?", name),
    field("Paste it, or drop it here", text),
    field("Or choose a file", file),
    h("button", "Compare"),
  );
}

/** @param {Answer} answer @param {Page} page */
export function tools({ evidence, file, card, compared, log }, page) {
  if (file) {
    return section(
      "Go further",
      h(
        "p",
        button("Download a report", () => save("audit.html", file, "text/html")),
      ),
      h("p.small", "One printable file, with the signed checkpoint."),
      log && h("p", h("a", { href: exploreAt({ log }) }, "Explore this log")),
    );
  }
  return (
    evidence &&
    section(
      "Go further",
      compared?.map((text) => h("p.caution", text)),
      h(
        "p",
        button("Download evidence", () => save("evidence.json", evidence)),
      ),
      h("p.small", "That file proves this record with no network, even if the log disappears."),
      card && fold("Compare a private value", () => disclosureForm(page)),
    )
  );
}
