// The one box, into which a reader pastes or drops anything. The core says what each piece is.
// Beside it stand what the page holds, and the one thing that it still needs.
import {
  go,
  isExplore,
  logInAddress,
  recordAt,
  trustFor,
  valueIn,
  verifierAt,
} from "../address.js";
import { button, field, form, h, show } from "../dom.js";
import { chosen, read } from "../files.js";
import { showing } from "../shown.js";
import { tamed } from "../words.js";
import { fileNames } from "./subject.js";

/** @import { Child } from "../dom.js" */
/** @import { Answer, Role, Sorted } from "../messages.js" */
/** @import { Page, Subject } from "../page.js" */

/** A key, a link or a report shows what it is within this many bytes. */
const START_BYTES = 256 * 1024;

/** @param {File} file */
const startOf = (file) => new File([file.slice(0, START_BYTES)], file.name);

/** The question in the page's address, as `verifierAt` takes it. */
const inAddress = () => ({
  log: logInAddress(),
  id: recordAt(location.href)?.id ?? valueIn("id"),
  audit: valueIn("audit"),
});

/** The part of a key that names its log, if it has one. @param {string} text */
function keyName(text) {
  const [, name] = text.match(/([^\s+]+)\+[0-9a-f]{8}\+/) ?? [];
  return name ? ["For ", h("bdi", tamed(name))] : "A public key";
}

/** @param {Answer} [answer] @returns {Child} */
function heading(answer) {
  if (!answer) {
    return [
      h("h1", "Were you sent a record of what an AI agent did?"),
      h("p.lead", "Check here that it is in the log, unchanged. Your files stay on your device."),
    ];
  }
  const { needs, report } = answer;
  if (needs) return [h(report ? "h2" : "h1", needs.question), h("p", needs.advice)];
  return h("h2", report ? "Check something else" : "Give it another way");
}

export class Box {
  #page;
  #heading = h("div");
  #text = h("textarea", {
    rows: 3,
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
    enterkeyhint: "go",
  });
  #held = h("div.held");

  /** @param {Page} page */
  constructor(page) {
    this.#page = page;
    this.#text.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.#text.form?.requestSubmit();
    };
    this.#text.onpaste = (event) => {
      const files = [...(event.clipboardData?.files ?? [])];
      if (!files.length || event.clipboardData?.getData("text")) return;
      event.preventDefault();
      this.give("", files);
    };
    this.element = h(
      "div.box",
      this.#heading,
      form(
        "form",
        () => this.give(this.#text.value, []),
        field("Paste a link, a key or whatever you were sent", this.#text),
        h(
          "p.actions",
          h("button.main", "Check"),
          this.#picker("Choose files", { multiple: true }),
          this.#picker("Choose a folder", { webkitdirectory: true }),
        ),
      ),
      this.#held,
    );
  }

  /** @param {string} label @param {Record<string, boolean>} kind */
  #picker(label, kind) {
    const input = h("input", { type: "file", ...kind });
    input.onchange = () => {
      const files = [...(input.files ?? [])];
      input.value = ""; // So that choosing the same file again is noticed.
      if (files.length) this.give("", chosen(files));
    };
    return h("label.picker", label, input);
  }

  /**
   * Show what the page holds, and nothing that was asked before it.
   * @param {Answer} [answer] What came of it. With none, nothing has been asked yet.
   */
  show(answer) {
    const needs = answer?.needs;
    show(this.#heading, heading(answer));
    this.element.classList.toggle("asking", Boolean(needs));
    const rows = this.#rows(answer).filter(Boolean);
    show(this.#held, rows.length > 0 && [h("h2", "What this page has"), h("ul", rows)]);
  }

  /** @param {Answer} [answer] @returns {Child[]} */
  #rows(answer) {
    const page = this.#page;
    const { subject } = page;
    const { files, link, kept, withoutLog } = subject;
    const address = inAddress();
    const log = withoutLog ? "" : address.log;
    /** @param {string} name @param {Child} value @param {() => void} remove @param {Child} [more] */
    const row = (name, value, remove, more) => {
      const away = button("Remove", remove);
      away.ariaLabel = `Remove: ${name}`;
      return h("li", h("p", h("span.small", name), h("br"), value), away, more);
    };
    /** @param {Subject} change @param {Record<string, string>} [values] */
    const ask =
      (change, values = {}) =>
      () =>
        this.#ask({ ...subject, disclosed: undefined, ...change }, { ...address, ...values });
    const noFiles = { files: undefined, link: undefined, leaf: undefined, show: undefined };
    const complete = h("input", {
      type: "checkbox",
      checked: subject.complete,
      onchange: ask({ complete: !subject.complete }),
    });
    const isLedger = answer?.report?.checks.some(({ name }) => name === "tail");
    const forgetKey = () => {
      page.paste("");
      page.check(subject);
    };
    const source = answer?.trust?.source;
    const keptKey = { link: "The one in your link", saved: "The one saved in this browser" };
    return [
      files &&
        row(
          answer?.contents ? `Files, with ${answer.contents}` : "Files",
          fileNames(files),
          ask(noFiles),
          isLedger && h("label.tick", complete, h("span", "They should hold all that was logged")),
        ),
      link && row("A link that carries its evidence", tamed(link), ask(noFiles)),
      address.id &&
        row(
          "Record",
          tamed(address.id.replace(/^(\w{12})\w{52}$/, "$1…")),
          ask({ show: undefined }, { id: "" }),
        ),
      log &&
        row(
          "Log",
          h("bdi", tamed(log)),
          ask({ withoutLog: true, show: undefined }, { log: "", id: "", audit: "" }),
          !address.audit &&
            h("p.whole", button("Audit the whole log", ask(noFiles, { id: "", audit: "1" }))),
        ),
      page.pasted && row("Key", keyName(page.pasted), forgetKey),
      (source === "link" || source === "saved") &&
        h("li", h("p", h("span.small", "Key in use"), h("br"), keptKey[source])),
      kept &&
        row("Kept from earlier, to compare with", fileNames([kept]), ask({ kept: undefined })),
    ];
  }

  /** @param {string} text @param {File[]} files */
  async give(text, files) {
    const page = this.#page;
    if (!text.trim() && !files.length) return page.check(page.subject);
    const { wanted } = page;
    const isCurrent = page.begin("What you gave", () => this.give(text, files));
    try {
      const starts = await read(files.map(startOf));
      const answer = isCurrent() && (await page.sort({ sort: text, files: starts, wanted }));
      if (!answer) return;
      if (!answer.sorted) return page.refuse(answer.error ?? "");
      this.#text.value = "";
      const { as_file: role, roles } = answer.sorted;
      const given = role ? [...files, new File([text], "what you pasted")] : files;
      /** @param {Role} one */
      const having = (one) => given.filter((_, at) => (roles[at] ?? role) === one);
      this.#take(answer.sorted, having, wanted);
    } catch (error) {
      if (isCurrent()) page.fail(error);
    }
  }

  /**
   * A new record, or new evidence, takes the place of the last. Anything else adds to it.
   * @param {Sorted} sorted
   * @param {(role: Role) => File[]} having
   * @param {string} [wanted]
   */
  #take({ log, record, audit, linked, show: shown, bundle, key, leaf }, having, wanted) {
    const page = this.#page;
    const before = inAddress();
    const [evidence, [kept]] = [having("evidence"), having("kept")];
    /** @type {Subject} */
    let subject = { ...page.subject, disclosed: undefined };
    let values = { ...before, log: log || before.log };
    // A link to any record says where some files' log is, and what its key is.
    const isForFiles = subject.files && log && (wanted === "log" || wanted === "key");
    const stillKept = values.log === before.log ? subject.kept : undefined;
    if (evidence.length || bundle) {
      subject = {
        ...(bundle ? { link: bundle } : { files: evidence }),
        withoutLog: subject.withoutLog,
      };
      values = { ...values, id: "", audit: "" };
    } else if ((record || audit) && !isForFiles) {
      subject = { kept: stillKept, show: shown ?? undefined };
      values = { ...values, id: record, audit: audit ? "1" : "" };
    } else if (before.log && values.log !== before.log) {
      subject.show = undefined;
      values = { ...values, id: "", audit: "" };
    }
    if (subject.files) subject.files = [...subject.files, ...having("addition")];
    if (log) subject.withoutLog = false;
    if (kept) subject.kept = kept;
    if (leaf) subject.leaf = leaf;
    if (key) page.paste(key);
    if (isExplore() && key && !log && !subject.files) return go(location.href);
    this.#ask(subject, values, linked?.length ? linked : undefined);
  }

  /**
   * Put as much of the question in the address as it can hold, and check it.
   * @param {Subject} subject
   * @param {Record<string, string>} values
   * @param {string[]} [trust]
   */
  #ask(subject, values, trust) {
    const isSame = !trust && JSON.stringify(values) === JSON.stringify(inAddress());
    const address = verifierAt(values, trust ?? trustFor(values.log));
    // No address can name a file. This one takes the place of the last question's, so that neither
    // Back nor a reload puts that question's verdict where the file's was.
    const state = showing(subject.show);
    if (subject.files || subject.link) history.replaceState(null, "", address);
    else if (isSame) history.replaceState(state, "");
    else history.pushState(state, "", address);
    this.#page.check(subject);
  }
}
