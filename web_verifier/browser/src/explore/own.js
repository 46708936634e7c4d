// The reader's own files: a private log's ledger, and values for columns. The core tells them apart.
// They are held in memory only, so a reload forgets them.
import { button, field, form, h, show } from "../dom.js";
import { chosen, read, UnusableFile } from "../files.js";

/** @import { Core } from "../core.js" */
/** @import { Answer } from "../messages.js" */
/** @import { Question } from "./question.js" */

export class OwnFiles {
  /** @type {File[]} */
  #held = [];
  /** @type {File[]} */
  #added = [];
  /**
   * Which worker has exactly the files that are held, once there have been any.
   * @type {number | undefined}
   */
  #deliveredTo;
  #status = h("div", { role: "status" });
  #fault = h("div", { role: "alert" });
  #changed;
  #fold;
  #fields = h("datalist", { id: "value-fields" });
  #where;

  /** @param {Question} question @param {() => unknown} changed */
  constructor(question, changed) {
    this.#changed = changed;
    const name = h("input", { list: this.#fields.id, required: true, autocomplete: "off" });
    const value = h("input", { required: true, autocomplete: "off", spellcheck: "false" });
    const narrow = () => {
      const condition = `${name.value.trim()}=${value.value.trim()}`;
      question.change({ where: [...(question.terms.where ?? []), condition] });
    };
    this.#where = form(
      "form.inline",
      narrow,
      { hidden: true },
      field("Only where this field", name),
      this.#fields,
      field("has this value", value),
      h("button", "Narrow"),
    );
    this.#fold = h(
      "details",
      h("summary", "Add a ledger, or values such as amounts"),
      h(
        "p.small",
        "If the log's operator gave you its ledger or a folder of values, drop that on this page. Each is checked against the log. Nothing is sent anywhere or stored.",
      ),
      h(
        "p.actions",
        this.#picker("Choose files", { multiple: true }),
        this.#picker("Choose a folder", { webkitdirectory: true }),
      ),
    );
    this.element = [this.#fold, this.#status, this.#fault, this.#where];
  }

  /** @param {string} label @param {Record<string, boolean>} kind */
  #picker(label, kind) {
    const input = h("input", { type: "file", ...kind });
    input.onchange = () => {
      const files = [...(input.files ?? [])];
      input.value = "";
      if (files.length) this.add(chosen(files));
    };
    return h("label.picker", label, input);
  }

  /** @param {File[]} files */
  add(files) {
    this.#added = files;
    this.#changed();
  }

  get isEmpty() {
    return this.#held.length === 0;
  }

  /**
   * Bring the worker up to date. Files that were just added are held only if the core takes them.
   * @param {Core} core
   * @param {() => boolean} isCurrent
   * @returns {Promise<File[] | undefined>} Those that were added, if they are for Verify.
   */
  async deliver(core, isCurrent) {
    const added = this.#added;
    show(this.#fault);
    if (added.length) {
      const names = new Set(added.map(({ name }) => name));
      const files = [...this.#held.filter(({ name }) => !names.has(name)), ...added];
      const answer = await this.#send(files, added.length, core, isCurrent);
      if (!answer) return;
      if (this.#added === added) this.#added = [];
      if (answer.for_verify) return added;
    }
    const isBehind = this.#deliveredTo !== undefined && this.#deliveredTo !== core.generation;
    if (isBehind && (await this.#send(this.#held, 0, core, isCurrent))?.error) {
      await this.#send([], 0, core, isCurrent); // They can no longer be read.
    }
  }

  /** @param {File[]} files @param {number} added @param {Core} core @param {() => boolean} isCurrent */
  async #send(files, added, core, isCurrent) {
    /** @type {Answer | null} */
    let answer;
    try {
      const given = await read(files);
      answer = isCurrent() ? await core.ask({ follow_up: "files", files: given, added }) : null;
    } catch (error) {
      if (!(error instanceof UnusableFile)) throw error;
      answer = { error: error.message };
    }
    if (answer?.error) show(this.#fault, h("p.caution", `Not used: ${answer.error}.`));
    if (answer?.contents === undefined) return answer;
    this.#held = files;
    this.#deliveredTo = core.generation;
    const remove = button("Remove", () => {
      this.#held = [];
      this.#deliveredTo = -1;
      this.#changed();
    });
    const words = `This page has ${answer.contents}, until you close or reload it. `;
    show(this.#status, answer.contents && h("p.own", words, remove));
    this.#fold.open = false;
    return answer;
  }

  /** @param {Answer} answer */
  offer({ found, lacks_texts: lacksTexts }) {
    const fields = found?.controls.find(({ term }) => term === "field")?.options ?? [];
    show(this.#fields, ...fields.map(([value]) => h("option", { value })));
    this.#where.hidden = !fields.length;
    if (lacksTexts) this.#fold.open = true;
  }
}
