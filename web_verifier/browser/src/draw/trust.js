// The keys that the reader trusts. Nothing is saved or replaced except by their own click.
import { button, field, form, h, section } from "../dom.js";
import { recall, remember } from "../memory.js";

/** @import { Answer, Memory, ValidateRequest } from "../messages.js" */
/** @import { Page } from "../page.js" */

/**
 * @param {Page} page
 * @param {ValidateRequest["validate"]} validate
 * @param {Record<"label" | "hint" | "value" | "action", string>} words
 * @param {(text: string) => void} use
 */
function keyForm(page, validate, { label, hint, value, action }, use) {
  const text = h("textarea", { rows: 3, spellcheck: "false" }, value);
  const fault = h("p.caution", { role: "alert", hidden: true });
  const submitted = async () => {
    const problem =
      text.value.trim() && (await page.core.ask({ validate, text: text.value }))?.error;
    if (problem) return Object.assign(fault, { textContent: problem, hidden: false });
    use(text.value);
    page.again();
  };
  return form(
    "form",
    submitted,
    field(label, text),
    h("p.small", hint),
    h("button", action),
    fault,
  );
}

/** Open the fold for the log's key, and put the cursor in it. */
export function askForKey() {
  const details = document.getElementById("log-key");
  details?.setAttribute("open", "");
  details?.querySelector("textarea")?.focus();
}

/** @param {Answer} answer @param {Page} page */
export function trustPanel({ trust = {}, report, log }, page) {
  const { source, text = "", place: savedAt } = trust;
  /** @param {string} label @param {(saved: Memory["saved"]) => unknown} edit */
  const change = (label, edit) => {
    const apply = () => {
      remember(({ saved }) => edit(saved));
      page.pasted = "";
      page.again();
    };
    return h("p", button(label, apply));
  };
  // A file has no address, so its key is saved under the log's name. A link could claim any name.
  const isGiven = Boolean(page.subject.files || page.subject.link);
  const place = savedAt ?? (isGiven ? report?.log?.origin : log);
  const canSave = (source === "pasted" || (source === "link" && !isGiven)) && report?.log;
  const saving = savedAt ? "Replace the saved key" : "Save this key for this log";

  const logKey = {
    label: "Key or policy",
    hint: "Get it from the log's operator or your own organisation, not from this site.",
    value: page.pasted,
    action: "Check with this",
  };
  const producerKeys = {
    label: "Producer keys",
    hint: "Hex, PEM or JWK. While any is listed, a record signed by none of them fails.",
    value: recall().producers,
    action: "Save the list",
  };
  const serviceKeys = {
    label: "Service keys",
    hint: "PEM, a certificate, a JWK or a JWK Set. While any is listed, a record needs a receipt under one of them to be verified.",
    value: recall().services,
    action: "Save the keys",
  };
  return section(
    "Your keys",
    canSave && place && change(saving, (saved) => Object.assign(saved, { [place]: text })),
    savedAt && change("Forget the saved key", (saved) => delete saved[savedAt]),
    h(
      "details",
      { id: "log-key" },
      h("summary", "The log's key or a witness policy"),
      keyForm(page, "trust", logKey, (pasted) => Object.assign(page, { pasted })),
    ),
    h(
      "details",
      h("summary", "Producer keys that you accept"),
      keyForm(page, "producers", producerKeys, (producers) =>
        remember((memory) => Object.assign(memory, { producers })),
      ),
    ),
    h(
      "details",
      h("summary", "Other transparency services that you trust"),
      keyForm(page, "services", serviceKeys, (services) =>
        remember((memory) => Object.assign(memory, { services })),
      ),
    ),
  );
}
