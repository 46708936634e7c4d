// Explore: a query whose answer is proved complete, because every entry is read and checked.
import { logInAddress } from "../address.js";
import { button, show } from "../dom.js";
import { trustUsed } from "../draw/elsewhere.js";
import { checks, warnings } from "../draw/result.js";
import { trustPanel } from "../draw/trust.js";
import { read } from "../files.js";
import { messageOf } from "../words.js";
import { QueryForm } from "./form.js";
import { drawFound } from "./found.js";
import { keep, recallKept } from "./kept.js";
import { OwnFiles } from "./own.js";
import { addressOf, Question } from "./question.js";
import { downloads, scale } from "./takeaway.js";

/** @import { Answer, FollowUp } from "../messages.js" */
/** @import { Page } from "../page.js" */
/** @import { MoreRows } from "./found.js" */

const ROWS = 50;
const ABOUT = "Your question";
const NOT_KEPT =
  "This browser's storage is full or turned off, so your next visit will read the whole log again.";

export class Explore {
  #page;
  #verify;
  #question = new Question();
  #own = new OwnFiles(this.#question, () => this.run());
  #form = new QueryForm(this.#question, this.#own.element);
  /** Which worker holds which log's trails. Any other must be given what was stored. */
  #held = "";
  /** The core is reading the log, so it has something to keep if it is interrupted. */
  #reading = false;
  #runs = 0;
  /** @type {Promise<unknown>} */
  #followUps = Promise.resolve();

  /** @param {Page} page @param {(files: File[]) => unknown} verify For files that are not ours. */
  constructor(page, verify) {
    this.#page = page;
    this.#verify = verify;
  }

  /** Take a ledger, values or the log's key. @param {File[]} files */
  async give(files) {
    const page = this.#page;
    // A key, a link or a kept report is one small file.
    const isSmall = files.length === 1 && files[0].size < 256 * 1024;
    const sorted = isSmall && (await page.sort({ sort: "", files: await read(files) }))?.sorted;
    if (!sorted || sorted.roles[0] === "evidence") return this.#own.add(files);
    if (!sorted.key) return this.#verify(files);
    page.paste(sorted.key);
    this.run();
  }

  /**
   * Answer the question that is being asked.
   * @param {boolean} afresh Whether to ignore what was kept.
   */
  async run(afresh = false) {
    const [page, run, address] = [this.#page, ++this.#runs, location.href];
    const { banner, core, frame } = page;
    if (this.#reading) await core.interrupt();
    if (run !== this.#runs || address !== location.href) return;
    const focused = document.activeElement === document.body ? null : document.activeElement;
    const isCurrent = page.withdraw();
    page.again = () => this.run();
    if (!this.#form.element.isConnected) show(frame.questions, this.#form.element);
    this.#form.show();
    frame.placeQuestions(true);
    frame.redraw("Explore");
    const log = logInAddress();
    if (!log) return;
    banner.checking(ABOUT, () =>
      this.#reading ? core.interrupt() : page.refuse("you stopped the query", ABOUT),
    );
    // The link that asked this question went with the last answer.
    if (focused && !focused.isConnected) {
      scrollTo(0, 0);
      banner.focus();
    }
    try {
      const forVerify = await this.#own.deliver(core, isCurrent);
      if (!isCurrent()) return;
      if (forVerify) return void this.#verify(forVerify);
      if (!this.#own.isEmpty) this.#question.makePrivate();
      const isHeld = this.#held === core.generation + log;
      const kept = afresh ? "" : isHeld ? undefined : await recallKept(log);
      const rows = Math.max(ROWS, history.state?.rows ?? 0);
      if (!isCurrent()) return;
      const request = { url: this.#url({}), explore: this.#question.terms, kept, rows };
      const answer = await page.ask(request, (partial) => {
        this.#reading = true;
        this.#held = core.generation + log;
        if (partial.kept) keep(log, partial.kept);
        if (!partial.found) return;
        this.#form.offer(partial);
        show(frame.story, drawFound(partial.found, this.#question));
      });
      if (!answer) return;
      this.#reading = false;
      if (!answer.found) this.#held = "";
      const isKept = typeof answer.kept !== "string" || (await keep(log, answer.kept));
      if (!isKept) answer.report?.warnings.push(NOT_KEPT);
      if (isCurrent() && run === this.#runs) this.#conclude(answer);
    } catch (error) {
      if (!isCurrent()) return;
      frame.clear();
      page.fail(error);
    } finally {
      if (run === this.#runs) this.#reading = false;
    }
  }

  /** A whole address, even in the offline file. @param {Parameters<typeof addressOf>} question */
  #url(...question) {
    return new URL(addressOf(...question), location.href).href;
  }

  /** @param {Answer} answer */
  #conclude(answer) {
    const { found, report, trust } = answer;
    const { banner, frame } = this.#page;
    const question = this.#question;
    if (answer.private_log) question.makePrivate();
    // People share what their address bar shows, and without the key that proves nothing.
    if (found && trust?.source === "pasted" && !trust.conflict) question.carry(trustUsed(answer));
    frame.clear();
    frame.redraw("Explore");
    this.#form.offer(answer);
    this.#own.offer(answer);
    /** @type {MoreRows} */
    const more = async (start, possible) =>
      (await this.#followUp({ follow_up: "rows", start, rows: ROWS, possible }))?.rows;
    const address = this.#url(question.terms, trustUsed(answer));
    const shared = found ? { address, isPrivate: question.isPrivate } : undefined;
    const files = report && downloads((request) => this.#followUp(request), shared);
    show(
      frame.story,
      report && warnings(report.warnings),
      found
        ? drawFound(found, question, { downloads: files, more, isPrivate: answer.private_log })
        : files,
    );
    show(frame.checks, report && checks(report.checks));
    show(
      frame.aside,
      trustPanel(answer, this.#page),
      found && scale(answer.command ?? "", () => this.run(true)),
    );
    banner.conclude(
      answer,
      answer.about ?? ABOUT,
      answer.cut_short && button("Read on", () => this.run()),
      !answer.cut_short && answer.may_pass && button("Try again", () => this.run()),
      !report && button("Show every trail", () => question.ask({})),
    );
    if (history.state?.top) scrollTo(0, history.state.top);
  }

  /**
   * One at a time, because a new question would end the worker that holds the answer.
   * @param {FollowUp} request
   */
  #followUp(request) {
    const { core, frame } = this.#page;
    const shown = frame.aside.firstChild;
    const answer = this.#followUps
      .then(() => (shown?.isConnected ? core.ask(request) : null))
      .catch((error) => /** @type {Answer} */ ({ error: messageOf(error) }));
    this.#followUps = answer;
    return answer;
  }
}
