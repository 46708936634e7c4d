// The keys that the reader trusts. Nothing is saved or replaced except by their own click.
import { button, field, h, section } from "../dom.js";
import { recall, remember } from "../memory.js";

function keyForm(page, { kind, label, hint, value, action, use }) {
  const text = h("textarea", { rows: 3, spellcheck: "false" }, value);
  const fault = h("p.caution", { role: "alert", hidden: true });
  const onsubmit = async (event) => {
    event.preventDefault();
    const problem = text.value.trim() && (await page.fault(kind, text.value));
    if (problem) return Object.assign(fault, { textContent: problem, hidden: false });
    use(text.value);
    page.check();
  };
  return h("form", { onsubmit }, field(label, text), h("p.small", hint), h("button", action), fault);
}

export function trustPanel({ trust = {}, report, log }, page) {
  const change = (edit) => () => (remember(edit), (page.pasted = ""), page.check());
  const place = trust.place ?? (page.subject.files ? report?.log?.origin : log);
  // A file has no address, so its key is saved under the log's name. A link could claim any name.
  const canSave = (trust.source === "pasted" || (trust.source === "link" && !page.subject.files)) && report?.log && place;

  const logKey = h(
    "details",
    h("summary", "The log's key or a witness policy"),
    keyForm(page, {
      kind: "trust",
      label: "Key or policy",
      hint: "Get it from the log's operator or your own organisation, not from this site.",
      value: page.pasted,
      action: "Check with this",
      use: (text) => (page.pasted = text),
    }),
  );
  page.askForKey = () => ((logKey.open = true), logKey.querySelector("textarea").focus());

  return section(
    "Your keys",
    canSave && h("p", button(trust.place ? "Replace the saved key" : "Save this key for this log", change(({ saved }) => (saved[place] = trust.text)))),
    trust.place && h("p", button("Forget the saved key", change(({ saved }) => delete saved[trust.place]))),
    logKey,
    h(
      "details",
      h("summary", "Producer keys that you accept"),
      keyForm(page, {
        kind: "producers",
        label: "Producer keys",
        hint: "Hex, PEM or JWK. While any is listed, a record signed by none of them fails.",
        value: recall().producers,
        action: "Save the list",
        use: (text) => remember((memory) => (memory.producers = text)),
      }),
    ),
  );
}
