// The verifier's forms. They hold one subject at a time: the one that the verdict is about.
import { go, logInAddress, recordAt, trustFor, valueIn, verifierAt } from "../address.js";
import { button, field, fold, form, h, show } from "../dom.js";
import { tamed } from "../words.js";

/** @import { Page, Subject } from "../page.js" */

const NAMES_SHOWN = 6;

export class Questions {
  #page;
  #log = h("input", { type: "url", placeholder: "https://" });
  #id = h("input", { spellcheck: "false", oninput: () => this.#hold([]) });
  #key = h("textarea", { rows: 2, spellcheck: "false" });
  #picker = h("input.picker", { type: "file", multiple: true });
  #complete = h("input", { type: "checkbox" });
  #chosen = h("p.chosen");
  #receipt = fold("Check a receipt from another transparency service", () => this.#receiptForm());
  /** @type {File[]} */
  #files = [];

  /** @param {Page} page */
  constructor(page) {
    this.#page = page;
    this.#key.oninput = () => {
      page.pasted = this.#key.value;
    };
    this.#picker.onchange = () => {
      const files = [...(this.#picker.files ?? [])];
      this.#picker.value = ""; // So that choosing the same file again is noticed.
      if (files.length) this.checkFiles(files);
    };
    this.#complete.onchange = () => this.#files.length && this.checkFiles(this.#files);
    const complete = "The files should hold all that their signers logged: fail if any is missing";
    this.element = h(
      "div",
      h("h1", "Verify a record or a log"),
      h("p.lead", "The checks run on your machine. Files that you choose are not uploaded."),
      form(
        "form.question",
        (event) => this.#submitted(event),
        field("The log's address", this.#log),
        field("A permalink, capsule id or entry number", this.#id),
        field("The log's key or a witness policy, if your link has none", this.#key),
        h(
          "div",
          field("Or drop or choose an evidence file, a bundle or capsules", this.#picker),
          this.#chosen,
          h("label.tick", this.#complete, h("span", complete)),
        ),
        h(
          "p.actions",
          h("button.main", "Verify"),
          h("button", { name: "audit" }, "Audit the whole log"),
        ),
      ),
      this.#receipt,
    );
  }

  /** Show the page's subject, and nothing that was asked before it. */
  showSubject() {
    const { subject, pasted } = this.#page;
    this.#log.value = subject.withoutLog ? "" : logInAddress();
    this.#id.value = subject.link ?? valueIn("id");
    this.#key.value = pasted;
    this.#complete.checked = Boolean(subject.complete);
    this.#hold(subject.files ?? []);
    if (!subject.receipt) this.#receipt.querySelector("form")?.reset();
  }

  /** @param {File[]} files */
  checkFiles(files) {
    this.#ask({ files, complete: this.#complete.checked });
  }

  /** @param {File[]} files */
  #hold(files) {
    this.#files = files;
    const names = files.slice(0, NAMES_SHOWN).map(({ name }) => h("bdi", tamed(name)));
    const more = files.length > NAMES_SHOWN && `and ${files.length - NAMES_SHOWN} more`;
    const remove = button("Remove", () => {
      this.#page.withdraw();
      this.#hold([]);
      this.#picker.focus();
    });
    show(this.#chosen, files.length > 0 && [names, more, remove]);
  }

  /**
   * The address of a question about the log in the form.
   * @param {Record<string, string>} values
   */
  #addressOf(values) {
    const log = this.#log.value;
    return verifierAt({ log, ...values }, trustFor(log));
  }

  /**
   * No address can name a file. This one takes the place of the last question's, so that neither
   * Back nor a reload puts that question's verdict where the file's was.
   * @param {Subject} subject
   */
  #ask(subject) {
    history.replaceState(null, "", this.#addressOf({}));
    this.#page.check({ ...subject, withoutLog: !this.#log.value });
  }

  /** @param {SubmitEvent} event */
  #submitted({ submitter }) {
    const id = this.#id.value.trim();
    const record = recordAt(id);
    if (submitter?.matches("[name=audit]")) {
      const linked = record && verifierAt({ log: record.log, audit: "1" }, record.trust);
      go(linked ?? this.#addressOf({ audit: "1" }));
    } else if (this.#files.length) this.checkFiles(this.#files);
    else if (record) go(verifierAt({ log: record.log, id: record.id }, record.trust));
    else if (!id) this.#page.refuse("give a permalink, a capsule id, an entry number or a file");
    else if (/^(https?|file):/i.test(id)) this.#ask({ link: id });
    else go(this.#addressOf({ id }));
  }

  #receiptForm() {
    const [receipt, key] = [1, 2].map(() => h("input", { type: "file", required: true }));
    const [statement, leaf] = [h("input", { type: "file" }), h("input", { spellcheck: "false" })];
    const submitted = () => {
      const chosen = Object.entries({ receipt, key, statement }).flatMap(([role, input]) =>
        [...(input.files ?? [])].map((file) => [role, file]),
      );
      this.#ask({ receipt: { files: Object.fromEntries(chosen), leaf: leaf.value } });
    };
    return form(
      "form.question",
      submitted,
      field("Receipt", receipt),
      field("The service's public key (PEM)", key),
      h(
        "p.small",
        "A certificate, a JWK Set or a COSE key set will do too. A statement that carries its receipts needs nothing below.",
      ),
      field("Statement", statement),
      field("Or the leaf, in hex", leaf),
      h("p.actions", h("button", "Check the receipt")),
    );
  }
}
