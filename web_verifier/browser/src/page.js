// Checking one subject: ask the core about it, and draw the answer.
import { isPermalink } from "./address.js";
import { Core } from "./core.js";
import { Banner } from "./draw/banner.js";
import { drawResult } from "./draw/result.js";
import { trustPanel } from "./draw/trust.js";
import { read, UnusableFile } from "./files.js";
import { Frame } from "./frame.js";
import { isForgetful, keepCheckpoints, recall } from "./memory.js";
import { messageOf } from "./words.js";

/** @import { Answer, CheckRequest, GivenReceipt, ValidateRequest } from "./messages.js" */

/**
 * What is being checked, where the page's address does not say it all.
 * @typedef {object} Subject
 * @property {File[]} [files]
 * @property {string} [link] A pasted link that is not to one of our pages.
 * @property {{ files: Record<string, File>, leaf: string }} [receipt]
 * @property {File} [disclosed] A private value, named after the digest that it should match.
 * @property {boolean} [full_chain]
 * @property {boolean} [complete]
 */

const FORGETFUL =
  "This browser's storage is full or turned off, so keys and checkpoints will be forgotten when you leave this page.";

/** @param {NonNullable<Subject["receipt"]>} receipt @returns {Promise<GivenReceipt>} */
async function readReceipt({ files, leaf }) {
  const given = await read(Object.values(files));
  return {
    leaf,
    ...Object.fromEntries(Object.keys(files).map((role, at) => [role, given[at].data])),
  };
}

/** @param {Subject} subject @returns {Promise<Partial<CheckRequest>>} */
const readSubject = async ({ files, receipt, disclosed, ...rest }) => ({
  ...rest,
  files: files && (await read(files)),
  receipt: receipt && (await readReceipt(receipt)),
  disclosed: disclosed && (await read([disclosed])),
});

export class Page {
  core = new Core();
  frame = new Frame();
  banner = new Banner(this.frame.banner);
  /** @type {Subject} */
  subject = {};
  /** The key or policy that the reader has pasted. */
  pasted = "";
  /** Called as each check starts, so that a form can show what is being checked. */
  onCheck = () => {};
  #turn = 0;

  /** Take the verdict down, and give up on any that is on its way. */
  withdraw() {
    this.#turn += 1;
    this.core.stop();
    this.banner.hide();
    this.frame.clear();
  }

  /** Check a new subject, or the same one again. */
  async check(subject = this.subject) {
    const { banner, frame } = this;
    const wasAsked = document.activeElement !== document.body;
    this.withdraw();
    this.subject = subject;
    this.onCheck();
    const [turn, url, memory] = [this.#turn, location.href, recall()];
    banner.checking(subject, () => {
      this.withdraw();
      this.#conclude({ error: "you stopped the check" });
      banner.focus();
    });
    frame.placeQuestions(false);
    scrollTo(0, 0);
    if (wasAsked) banner.focus();
    try {
      const request = { url, memory, pasted: this.pasted, ...(await readSubject(subject)) };
      if (turn !== this.#turn) return;
      const answer = await this.core.ask(request, (progress) => banner.progress(progress));
      if (!answer) return;
      keepCheckpoints(memory.seen, answer.seen ?? {});
      if (isForgetful()) answer.report?.warnings.push(FORGETFUL);
      this.#conclude(answer);
    } catch (error) {
      if (turn !== this.#turn) return;
      if (error instanceof UnusableFile) this.#conclude({ error: error.message });
      else banner.unable(messageOf(error));
    }
  }

  /** @param {Answer} answer */
  #conclude(answer) {
    const { report, card } = answer;
    this.frame.redraw(card?.label ?? (isPermalink() ? "Record not shown" : "Verify"));
    if (report) drawResult({ ...answer, report }, this);
    if (!this.subject.receipt) this.frame.aside.append(trustPanel(answer, this));
    this.banner.conclude(answer, this);
  }

  /**
   * Why the text is not a usable key, policy or list of keys, if it is not.
   * @param {ValidateRequest} request
   */
  async fault(request) {
    return (await this.core.ask(request))?.error;
  }
}
