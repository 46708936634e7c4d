// Checking one subject: ask the core about it, and draw the answer.
import { isPermalink, recordAt, SITE } from "./address.js";
import { Core } from "./core.js";
import { button, h } from "./dom.js";
import { Banner } from "./draw/banner.js";
import { drawResult } from "./draw/result.js";
import { nameOf } from "./draw/subject.js";
import { trustPanel } from "./draw/trust.js";
import { read, UnusableFile } from "./files.js";
import { Frame } from "./frame.js";
import { isForgetful, keepSeen, recall } from "./memory.js";
import { messageOf } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @import { AboutLog, Answer, CheckRequest, ExploreRequest, GivenReceipt } from "./messages.js" */

/**
 * What is being checked, where the page's address does not say it all.
 * @typedef {object} Subject
 * @property {File[]} [files]
 * @property {string} [link] A pasted link that is not to one of our pages.
 * @property {{ files: Record<string, File>, leaf: string }} [receipt]
 * @property {File} [disclosed] A private value, named after the digest that it should match.
 * @property {boolean} [withoutLog] The reader has emptied the log's address.
 * @property {boolean} [full_chain]
 * @property {boolean} [complete]
 */

/** A host may cache a file for ten minutes. */
const RETRY_SECONDS = [5, 10, 15, 30, ...Array(14).fill(60)];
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
const readSubject = async ({ files, receipt, disclosed, withoutLog, ...rest }) => ({
  ...rest,
  // A site's own address stands for its log.
  url: withoutLog ? `about:blank${location.hash}` : location.href,
  files: files && (await read(files)),
  receipt: receipt && (await readReceipt(receipt)),
  disclosed: disclosed && (await read([disclosed])),
});

/** @param {Subject} subject */
function idOf({ files, link, receipt }) {
  const isOther = files || link || receipt || location.hash.includes("audit=");
  const record = isOther ? null : recordAt(location.href);
  return record?.log === SITE && /^[0-9a-f]{64}$/.test(record.id) ? record.id : undefined;
}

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
  /**
   * Ask the last question again, now that the keys have changed.
   * @type {() => unknown}
   */
  again = () => {};
  #turn = 0;

  /**
   * Take the verdict down, and give up on any that is on its way.
   * @returns {() => boolean} Whether nothing has been withdrawn since.
   */
  withdraw() {
    const turn = ++this.#turn;
    this.core.stop();
    this.banner.hide();
    this.frame.clear();
    return () => turn === this.#turn;
  }

  /**
   * Ask about the log in the page's address, with the reader's keys and what this browser has seen.
   * @param {Omit<CheckRequest, keyof AboutLog> | Omit<ExploreRequest, keyof AboutLog>} question
   * @param {(answer: Answer) => void} [onPartial]
   * @param {string} [id] The capsule of this site's log that the question is about.
   */
  async ask(question, onPartial, id) {
    const [memory, now] = [recall(), new Date().toISOString()];
    const request = { url: location.href, memory, pasted: this.pasted, now, ...question };
    const answer = await this.core.ask(
      request,
      (progress) => this.banner.progress(progress),
      onPartial,
      id,
    );
    if (answer?.seen) keepSeen(memory.seen, answer.seen);
    if (isForgetful()) answer?.report?.warnings.push(FORGETFUL);
    return answer;
  }

  /** @param {Subject} subject */
  async check(subject) {
    const { banner, frame } = this;
    const wasAsked = document.activeElement !== document.body;
    const isCurrent = this.withdraw();
    this.subject = subject;
    this.again = () => this.check(subject);
    this.onCheck();
    banner.checking(nameOf(subject), () => this.refuse("you stopped the check", nameOf(subject)));
    frame.placeQuestions(false);
    scrollTo(0, 0);
    if (wasAsked) banner.focus();
    try {
      const question = await readSubject(subject);
      const answer = isCurrent() && (await this.ask(question, undefined, idOf(subject)));
      if (!answer) return;
      this.#conclude(answer);
      if (answer.not_yet) await this.#waitForLog(question, isCurrent);
    } catch (error) {
      if (!isCurrent()) return;
      if (error instanceof UnusableFile) this.#conclude({ error: error.message });
      else banner.unable(messageOf(error));
    }
  }

  /**
   * Say why nothing was checked.
   * @param {string} error
   * @param {Child} [about]
   */
  refuse(error, about) {
    this.withdraw();
    this.frame.redraw("Nothing was checked");
    this.banner.conclude({ error }, about, about && button("Try again", this.again));
    this.banner.focus();
  }

  /**
   * A link can arrive before its record does. The page stays as it is until the answer changes.
   * @param {Partial<CheckRequest>} question
   * @param {() => boolean} isCurrent
   */
  async #waitForLog(question, isCurrent) {
    const note = h("p", "This page will try again by itself for a quarter of an hour.");
    this.frame.banner.lastElementChild?.before(note, button("Try now", this.again));
    for (const seconds of RETRY_SECONDS) {
      await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
      const answer = isCurrent() && (await this.ask(question));
      if (!isCurrent()) return;
      if (answer && !answer.not_yet) return this.#conclude(answer);
    }
    note.textContent = "It has not appeared in a quarter of an hour.";
  }

  /** @param {Answer} answer */
  #conclude(answer) {
    const { report, card, trail } = answer;
    const { frame, subject } = this;
    frame.clear();
    frame.redraw((trail ?? card)?.label ?? (isPermalink() ? "Record not shown" : "Verify"));
    if (report) drawResult({ ...answer, report }, this);
    if (!subject.receipt) frame.aside.append(trustPanel(answer, this));
    const alone = () => this.check({ ...subject, disclosed: undefined });
    const back = subject.disclosed && button("Check the record alone", alone);
    this.banner.conclude(answer, nameOf(subject, report), back);
  }
}
