// Explore: a query whose answer is proved complete, because every entry is read and checked.
import { logInAddress } from "../address.js";
import { button, h, show } from "../dom.js";
import { checks, warnings } from "../draw/result.js";
import { quote } from "../draw/subject.js";
import { trustPanel } from "../draw/trust.js";
import { messageOf, number } from "../words.js";
import { QueryForm } from "./form.js";
import { drawFound, trailRow } from "./found.js";
import { keep, recallKept } from "./kept.js";
import { downloads, scale } from "./takeaway.js";
import { LABELS, NAMES, termsInAddress } from "./terms.js";

/** @import { Answer, FollowUp } from "../messages.js" */
/** @import { Page } from "../page.js" */
/** @import { Found } from "../trails.js" */

const ROWS = 50;
const NOT_KEPT =
  "This browser's storage is full or turned off, so your next visit will read the whole log again.";

function about() {
  const terms = termsInAddress();
  const named = NAMES.filter((name) => terms[name]).map((name, at) => [
    at ? ", " : "",
    `${LABELS[name].toLowerCase()} `,
    quote(terms[name] ?? ""),
  ]);
  return named.length ? ["The trails for ", named] : "Every trail in the log";
}

export class Explore {
  #page;
  #form = new QueryForm();
  /** Which worker holds which log's trails. Any other must be given what was stored. */
  #held = "";
  /** The core is reading the log, so it has something to keep if it is interrupted. */
  #reading = false;
  #runs = 0;
  /** @type {Promise<unknown>} */
  #followUps = Promise.resolve();

  /** @param {Page} page */
  constructor(page) {
    this.#page = page;
  }

  /**
   * Answer the query in the address.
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
    const stop = () =>
      this.#reading ? core.interrupt() : page.refuse("you stopped the query", about());
    banner.checking(about(), stop);
    // The link that asked this question went with the last answer.
    if (focused && !focused.isConnected) {
      scrollTo(0, 0);
      banner.focus();
    }
    try {
      const kept = afresh
        ? ""
        : this.#held === core.generation + log
          ? undefined
          : await recallKept(log);
      const rows = history.state?.rows ?? ROWS;
      if (!isCurrent()) return;
      const answer = await page.ask({ explore: termsInAddress(), kept, rows }, (partial) => {
        this.#reading = true;
        this.#held = core.generation + log;
        if (partial.kept) keep(log, partial.kept);
        if (partial.found) this.#draw(partial.found, false);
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
      banner.unable(messageOf(error));
    } finally {
      if (run === this.#runs) this.#reading = false;
    }
  }

  /** @param {Found} found @param {boolean} isWhole */
  #draw(found, isWhole) {
    const { element, rows } = drawFound(found, isWhole);
    this.#form.offer(found.options);
    show(this.#page.frame.story, element);
    show(this.#page.frame.aside, scale(found.command));
    return rows;
  }

  /** @param {Answer} answer */
  #conclude(answer) {
    const { found, report } = answer;
    const { banner, frame } = this.#page;
    frame.clear();
    frame.redraw("Explore");
    if (found) this.#offerMore(this.#draw(found, !answer.cut_short), found.trails);
    if (report) {
      frame.story.prepend(warnings(report.warnings) || "");
      show(frame.checks, checks(report.checks));
    }
    show(
      frame.aside,
      report && downloads((request) => this.#followUp(request), Boolean(found)),
      trustPanel(answer, this.#page),
      found && scale(found.command, () => this.run(true)),
    );
    banner.conclude(answer, about(), answer.cut_short && button("Read on", () => this.run()));
    if (history.state?.top) scrollTo(0, history.state.top);
  }

  /** @param {HTMLElement} list @param {number} total */
  #offerMore(list, total) {
    // Back from a trail returns to the same place in the list.
    list.onclick = () =>
      history.replaceState({ top: scrollY, rows: Math.max(ROWS, list.children.length) }, "");
    const start = list.children.length;
    if (start >= total) return;
    const more = button("Show more", async () => {
      const answer = await this.#followUp({ follow_up: "rows", start, rows: ROWS });
      if (!answer?.rows || !offer.isConnected) return;
      list.append(...answer.rows.map(trailRow));
      list.children[start]?.querySelector("a")?.focus();
      offer.remove();
      this.#offerMore(list, total);
    });
    const offer = h(
      "p.actions",
      more,
      h("span.small", `${number(start)} of ${number(total)} shown`),
    );
    list.after(offer);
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
