// The keys that the reader trusts. Nothing is saved or replaced except by their own click.
import { isExplore } from "../address.js";
import { button, field, form, h, section } from "../dom.js";
import { isFramed, remember, rememberForGood } from "../memory.js";

/** @import { Answer, ValidateRequest } from "../messages.js" */
/** @import { Page } from "../page.js" */

/** @typedef {(text: string) => Promise<string | undefined>} Use It gives what is wrong, if anything. */

/** @param {Page} page @returns {Use} */
const pastedKey = (page) => async (text) => {
  const answer = await page.core.ask({ sort: text, files: [] });
  if (text.trim() && !answer?.sorted?.key) return answer?.error ?? "That holds no key.";
  page.paste(answer?.sorted?.key ?? "");
};

/**
 * @param {Page} page
 * @param {ValidateRequest["validate"]} validate
 * @param {(text: string) => void} keep
 * @returns {Use}
 */
const validated = (page, validate, keep) => async (text) => {
  const problem = text.trim() && (await page.core.ask({ validate, text }))?.error;
  if (problem) return problem;
  keep(text);
};

/**
 * @param {Page} page
 * @param {Record<"label" | "hint" | "value" | "action", string>} words
 * @param {Use} use
 */
function keyForm(page, { label, hint, value, action }, use) {
  const text = h("textarea", { rows: 3, spellcheck: "false" }, value);
  const fault = h("p.caution", { role: "alert", hidden: true });
  const submitted = async () => {
    const problem = await use(text.value);
    if (problem) Object.assign(fault, { textContent: problem, hidden: false });
    else page.again();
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

/**
 * The button that saves the key in use, if it can be saved.
 * @param {Answer} answer
 * @param {Page} page
 */
export function saveKey({ trust = {}, report, log }, page) {
  const { source, text, place: savedAt } = trust;
  // A file has no address, so its key is saved under the log's name. A link could claim any name.
  const isGiven = Boolean(page.subject.files || page.subject.link);
  const place = savedAt ?? (isGiven ? report?.log?.origin : log);
  if (isFramed || !(text && place && report?.log) || (source === "link" && isGiven)) return null;
  return button(savedAt ? "Replace the saved key" : "Save this key for this log", () => {
    rememberForGood(({ saved }) => Object.assign(saved, { [place]: text }));
    page.paste("");
    page.again();
  });
}

/** Open Explore's fold for the log's key, and put the cursor in it. */
export function askForKey() {
  const details = document.getElementById("log-key");
  details?.setAttribute("open", "");
  details?.querySelector("textarea")?.focus();
}

/** @param {Answer} answer @param {Page} page */
export function trustPanel(answer, page) {
  const { source, place: savedAt, scope, producers = "", services = "" } = answer.trust ?? {};
  const forget = () => {
    remember(({ saved }) => savedAt && delete saved[savedAt]);
    page.again();
  };
  /** @param {"producers" | "services"} list @returns {(keys: string) => void} */
  const keep = (list) => (keys) =>
    rememberForGood((memory) => {
      if (scope) memory.required[scope] = { ...memory.required[scope], [list]: keys };
      else memory[list] = keys;
    });
  const ofWhat = scope ? "a record of this log" : "a record";
  const logKey = {
    label: "Key or policy",
    hint: "Get it from the log's operator or your own organisation, not from this site.",
    value: page.pasted,
    action: "Check with this",
  };
  const producerKeys = {
    label: "Producer keys",
    hint: `Hex, PEM or JWK. While any is listed, ${ofWhat} that none of them signed fails.`,
    value: producers,
    action: "Save the list",
  };
  const serviceKeys = {
    label: "Service keys",
    hint: `PEM, a certificate, a JWK or a JWK Set. ${
      scope
        ? "While any is listed, a record of this log needs a receipt under one of them."
        : "They check the receipts that you give, and are asked of no log."
    }`,
    value: services,
    action: "Save the keys",
  };
  // Where there is a box, that takes the log's key, and the verdict offers to save it.
  const saving = (source === "link" || isExplore()) && saveKey(answer, page);
  return section(
    "Your keys",
    saving && h("p", saving),
    savedAt && h("p", button("Forget the saved key", forget)),
    isExplore() &&
      h(
        "details",
        { id: "log-key" },
        h("summary", "The log's key or a witness policy"),
        keyForm(page, logKey, pastedKey(page)),
      ),
    h(
      "details",
      h("summary", "Producer keys that you accept"),
      keyForm(page, producerKeys, validated(page, "producers", keep("producers"))),
    ),
    h(
      "details",
      h("summary", "Other transparency services that you trust"),
      keyForm(page, serviceKeys, validated(page, "services", keep("services"))),
    ),
  );
}
