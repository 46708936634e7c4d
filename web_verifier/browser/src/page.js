// Checking one subject: ask the core about it, and draw the answer.
import { isExplore, isPermalink, logInAddress, ownRecord } from "./address.js";
import { Core } from "./core.js";
import { button, h, show } from "./dom.js";
import { Banner } from "./draw/banner.js";
import { drawResult } from "./draw/result.js";
import { nameOf } from "./draw/subject.js";
import { saveKey, trustPanel } from "./draw/trust.js";
import { read, UnusableFile } from "./files.js";
import { Frame } from "./frame.js";
import { isForgetful, isFramed, keepSeen, recall } from "./memory.js";
import { messageOf } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @import { AboutLog, Answer, CheckRequest, ExploreRequest, SortRequest } from "./messages.js" */

/**
 * What is being checked, where the page's address does not say it all.
 * @typedef {object} Subject
 * @property {File[]} [files]
 * @property {string} [link] A pasted link that is not to one of our pages.
 * @property {string} [show] The capsules and values of a link that was pasted, or stepped from.
 * @property {string} [leaf] What a receipt among the files is for, in hex.
 * @property {File} [kept] An earlier report or checkpoint, which the log must extend.
 * @property {File} [disclosed] A private value, named after the digest that it should match.
 * @property {boolean} [withoutLog] The reader has removed the log's address.
 * @property {boolean} [full_chain]
 * @property {boolean} [complete]
 */

/** A host may cache a file for ten minutes. */
const RETRY_SECONDS = [5, 10, 15, 30, ...Array(14).fill(60)];
const FORGETFUL =
  "This browser's storage is full or turned off, so keys and checkpoints will be forgotten when you leave this page.";
const FRAMED =
  "This page is inside another, so it uses none of your saved keys and checkpoints, and keeps nothing.";

/** @param {Subject} subject @returns {Promise<Partial<CheckRequest>>} */
const readSubject = async ({ files, kept, disclosed, withoutLog, ...rest }) => ({
  ...rest,
  // A site's own address stands for its log.
  url: withoutLog ? `about:blank${location.hash}` : location.href,
  files: files && (await read(files)),
  kept_reports: kept && (await read([kept])),
  disclosed: disclosed && (await read([disclosed])),
});

/** @param {Subject} subject */
function idOf({ files, link }) {
  const isOther = files || link || location.hash.includes("audit=");
  return isOther ? undefined : ownRecord();
}

export class Page {
  core = new Core();
  frame = new Frame();
  banner = new Banner(this.frame.banner);
  /** @type {Subject} */
  subject = {};
  /** The key or policy that the reader has pasted. */
  pasted = "";
  /**
   * The file, link or log for which that key was given.
   * @type {File | string | undefined}
   */
  #pastedFor;
  /**
   * What the last answer asked the reader for.
   * @type {string | undefined}
   */
  wanted;
  /**
   * Called when there is an answer or a fresh start, so that the box can show it.
   * @type {(answer?: Answer) => void}
   */
  onAnswer = () => {};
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

  /** @param {string} key */
  paste(key) {
    this.pasted = key;
    this.#pastedFor = undefined;
  }

  /**
   * Show that work has started, in place of all that came before.
   * @param {Child} about
   * @param {() => unknown} again
   */
  begin(about, again) {
    const wasAsked = document.activeElement !== document.body;
    const isCurrent = this.withdraw();
    this.again = again;
    this.banner.checking(about, () => this.refuse("you stopped the check", about));
    show(this.frame.questions);
    scrollTo(0, 0);
    if (wasAsked) this.banner.focus();
    return isCurrent;
  }

  /** @param {SortRequest} request */
  sort(request) {
    return this.core.ask(request, (progress) => this.banner.progress(progress));
  }

  /**
   * Ask about the log in the page's address, with the reader's keys and what this browser has seen.
   * @param {Omit<CheckRequest, keyof AboutLog> | Omit<ExploreRequest, keyof AboutLog>} question
   * @param {(answer: Answer) => void} [onPartial]
   * @param {string} [id] The capsule of this site's log that the question is about.
   */
  async ask(question, onPartial, id) {
    const [memory, now] = [recall(), new Date().toISOString()];
    const about = this.subject.files?.[0] ?? this.subject.link ?? logInAddress();
    const key = { pasted: this.pasted, left_over: (this.#pastedFor ?? about) !== about };
    const request = { url: location.href, memory, ...key, now, ...question };
    const answer = await this.core.ask(
      request,
      (progress) => this.banner.progress(progress),
      onPartial,
      id,
    );
    if (answer?.report) {
      if (key.left_over && answer.trust?.source !== "pasted") this.paste("");
      this.#pastedFor = about;
    }
    if (answer?.seen) keepSeen(memory.seen, answer.seen);
    if (isForgetful()) answer?.report?.warnings.push(isFramed ? FRAMED : FORGETFUL);
    return answer;
  }

  /** @param {Subject} subject */
  async check(subject) {
    this.subject = subject;
    const isCurrent = this.begin(nameOf(subject), () => this.check(subject));
    try {
      const question = await readSubject(subject);
      const answer = isCurrent() && (await this.ask(question, undefined, idOf(subject)));
      if (!answer) return;
      this.#conclude(answer);
      if (answer.not_yet) await this.#waitForLog(question, isCurrent);
    } catch (error) {
      if (isCurrent()) this.fail(error);
    }
  }

  /** @param {unknown} error With the reader's file, or else with the verifier. */
  fail(error) {
    if (error instanceof UnusableFile) this.refuse(error.message);
    else this.banner.unable(messageOf(error), this.again);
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
    if (!(isExplore() && this.frame.questions.firstChild)) this.#offerBox({ error });
    this.banner.focus();
  }

  /** It comes straight after the verdict if there is something to give. @param {Answer} answer */
  #offerBox(answer) {
    this.onAnswer(answer);
    if (answer.needs || !answer.report) this.frame.placeQuestionsNext();
    else this.frame.placeQuestions(false);
  }

  /**
   * A link can arrive before its record does. The page stays as it is until the answer changes.
   * @param {Partial<CheckRequest>} question
   * @param {() => boolean} isCurrent
   */
  async #waitForLog(question, isCurrent) {
    const note = h("p", "This page will try again by itself for a quarter of an hour.");
    this.frame.banner.querySelector("button")?.before(note);
    for (const seconds of RETRY_SECONDS) {
      await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
      // A try that does not get through says nothing, so the wait goes on.
      const answer = isCurrent() && (await this.ask(question).catch(() => null));
      if (!isCurrent()) return;
      if (answer && !answer.not_yet && !answer.may_pass) return this.#conclude(answer);
    }
    note.textContent = "It has not appeared in a quarter of an hour.";
  }

  /** @param {Answer} answer */
  #conclude(answer) {
    const { report, card, trail } = answer;
    const { frame, subject } = this;
    frame.clear();
    // The browser's history keeps a title, so it tells no outcome that a reader was shown in private.
    const outcome = answer.carried ? "A record that you were sent" : (trail ?? card)?.label;
    frame.redraw(outcome ?? (isPermalink() ? "Record not shown" : "Verify"));
    if (report) drawResult({ ...answer, report }, this);
    if (report) frame.aside.append(trustPanel(answer, this));
    this.wanted = answer.needs?.want;
    this.#offerBox(answer);
    if (!report && answer.needs) {
      this.banner.hide();
      return frame.questions.querySelector("textarea")?.focus({ preventScroll: true });
    }
    const alone = () => this.check({ ...subject, disclosed: undefined });
    this.banner.conclude(
      answer,
      nameOf(subject, report),
      (answer.may_pass || answer.not_yet) && button("Try again", this.again),
      subject.disclosed && button("Check the record alone", alone),
      answer.trust?.source === "pasted" && saveKey(answer, this),
    );
  }
}
