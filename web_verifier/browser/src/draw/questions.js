// The verifier page's forms.
import { isOffline } from "../core.js";
import { base64Of, field, fold, h } from "../dom.js";
import { carriedTrust } from "../fragment.js";

function fromAddress(name) {
  const part = location.hash.slice(1).split("&").find((pair) => pair.startsWith(`${name}=`));
  return new URLSearchParams(part?.replaceAll("+", "%2B")).get(name);
}

export function questionForm(page) {
  const home = isOffline ? "" : new URL("..", location.href).href;
  const log = h("input", { type: "url", value: fromAddress("log") ?? home, placeholder: "https://" });
  const id = h("input", { value: fromAddress("id"), spellcheck: "false" });
  const key = h("textarea", { rows: 2, spellcheck: "false", oninput: () => (page.pasted = key.value) }, page.pasted);
  let keyedLog = log.value;
  const goTo = (...parts) => {
    const named = log.value && `log=${encodeURIComponent(log.value)}`;
    // The key in the link was for the log in the link.
    const kept = log.value === keyedLog || !keyedLog ? carriedTrust() : [];
    history.pushState(null, "", `#${[named, ...parts, ...kept].filter(Boolean).join("&")}`);
    keyedLog = log.value;
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const audit = event.submitter?.name === "audit";
    const permalink = !audit && id.value.match(/^\s*(https?:.*\/)c\/..\/([0-9a-f]{64})[^#]*#?(\S*)/);
    if (permalink) {
      [log.value, id.value] = permalink.slice(1, 3);
      keyedLog = log.value;
      const trust = permalink[3].split("&").filter((part) => /^(key|policy)=/.test(part));
      history.pushState(null, "", `#${trust.join("&")}`);
    }
    goTo(audit ? "audit=1" : `id=${encodeURIComponent(id.value.trim())}`);
    page.check({});
  };
  const onchange = ({ target }) => {
    if (!target.files.length) return;
    goTo();
    page.checkFiles(target.files).then(() => (target.value = ""));
  };
  return h(
    "form.question",
    { onsubmit },
    field("The log's address", log),
    field("A permalink, capsule id or entry number", id),
    field("The log's key or a witness policy, if your link has none", key),
    field("Or drop or choose an evidence file, or capsule files", h("input", { type: "file", multiple: true, onchange })),
    h("p.actions", h("button.main", "Verify"), h("button", { name: "audit" }, "Audit the whole log")),
  );
}

export function receiptForm(page) {
  return fold("Check a receipt from another transparency service", () => {
    const file = (required) => h("input", { type: "file", required });
    const inputs = { receipt: file(true), key: file(true), statement: file(false) };
    const leaf = h("input", { spellcheck: "false" });
    const onsubmit = async (event) => {
      event.preventDefault();
      const receipt = { leaf: leaf.value };
      for (const [name, { files }] of Object.entries(inputs)) {
        if (files[0]) receipt[name] = await base64Of(files[0]).catch(() => "");
      }
      page.check({ receipt });
    };
    return h(
      "form.question",
      { onsubmit },
      field("Receipt", inputs.receipt),
      field("The service's public key (PEM)", inputs.key),
      field("Statement", inputs.statement),
      field("Or the leaf, in hex", leaf),
      h("p.actions", h("button", "Check the receipt")),
    );
  });
}
