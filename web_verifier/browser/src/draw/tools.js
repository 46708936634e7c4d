// Keeping evidence, and comparing a private value with the record.
import { base64Of, button, field, fold, h, save, section } from "../dom.js";

const MEMBERS = {
  input: "The agent's input",
  output: "The agent's output",
  request: "The request",
  response: "The response",
  reason: "The reason",
  envelope: "A Disclosure Envelope",
};

function disclosureForm(page) {
  const name = h("select", Object.entries(MEMBERS).map(([value, label]) => h("option", { value }, label)));
  const [text, file, fault] = [h("textarea", { rows: 4, spellcheck: "false" }), h("input", { type: "file" }), h("p.caution", { role: "alert", hidden: true })];
  const compare = async (blob) => {
    try {
      await page.check({ ...page.subject, disclosed: [{ name: name.value, data: await base64Of(blob) }] });
    } catch (error) {
      Object.assign(fault, { textContent: error.message, hidden: false });
    }
  };
  const onsubmit = (event) => (event.preventDefault(), compare(file.files[0] ?? new Blob([text.value])));
  const ondrop = (event) => event.dataTransfer.files.length && (event.preventDefault(), compare(event.dataTransfer.files[0]));
  return h(
    "form",
    { onsubmit, ondrop, ondragover: (event) => event.preventDefault() },
    h("p.small", "The record holds only fingerprints of these values. What you give here stays on your machine."),
    field("What is it?", name),
    field("Paste it, or drop it here", text),
    field("Or choose a file", file),
    h("button", "Compare"),
    fault,
  );
}

export function tools({ evidence, card, report }, page) {
  return section(
    "Go further",
    report.disclosures?.map(({ detail }) => h("p.caution", detail)),
    h("p", button("Download evidence", () => save("evidence.json", evidence))),
    h("p.small", "That file proves this record with no network, even if the log disappears."),
    card && fold("Compare a private value", () => disclosureForm(page)),
  );
}
