// The banner: the one place on the page that states a verdict. It always says of what.
import { isExplore, isOffline } from "../address.js";
import { button, h, show } from "../dom.js";
import { save } from "../files.js";
import { forgetSeen } from "../memory.js";
import { logName, number, sentence } from "../words.js";
import { elsewhere } from "./elsewhere.js";
import { askForKey } from "./trust.js";

/** @import { Child } from "../dom.js" */
/** @import { Answer, Progress } from "../messages.js" */

export const HEADLINES = {
  checking: "Checking…",
  verified: "Verified",
  incomplete: "Not fully checked",
  failed: "Failed: do not rely on this",
  unable: "The verifier could not run",
};
const BROWSERS = "It needs Chrome or Edge 137, Firefox 129, Safari 17, or a later one.";

/** @param {string[]} names */
function forkMemory(names) {
  const forget = () => {
    forgetSeen(names);
    show(note, "This browser has forgotten the fork, and all that it had seen of this log.");
  };
  const note = h(
    "p.small",
    "This browser keeps the proof, and will fail this log whatever its host shows next. ",
    button("Forget this fork", forget),
  );
  return note;
}

export class Banner {
  #element;
  #bar = h("progress", { "aria-label": "Progress" });
  #task = h("span");
  /** @type {Child} */
  #about;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.#element = element;
  }

  /** @param {keyof typeof HEADLINES} state @param {Child[]} children */
  #set(state, ...children) {
    // The button that had the focus may be about to go.
    if (this.#element.contains(document.activeElement)) this.focus();
    const head = h("div.head", h("h2", HEADLINES[state]), this.#about && h("p.about", this.#about));
    show(this.#element, head, children);
    this.#element.hidden = false;
    this.#element.dataset.verify = state;
    this.#element.className = "";
  }

  focus() {
    this.#element.focus({ preventScroll: true });
  }

  hide() {
    this.#element.hidden = true;
    delete this.#element.dataset.verify;
  }

  /** @param {Child} about @param {() => void} stop */
  checking(about, stop) {
    this.#about = about;
    this.progress({ task: "Nothing is checked yet." });
    const meter = h("p.meter", { "aria-live": "off" }, this.#bar, this.#task);
    this.#set("checking", meter, button("Stop", stop));
  }

  /** @param {Progress} progress */
  progress({ task, done, total, bytes }) {
    /** @param {number} n */
    const amount = (n) => (bytes ? `${(n / 1e6).toFixed(1)} MB` : number(n));
    const count =
      done === undefined ? "" : `: ${amount(done)}${total ? ` of ${amount(total)}` : ""}`;
    this.#task.textContent = task + count;
    if (total) this.#bar.value = (done ?? 0) / total;
    else this.#bar.removeAttribute("value");
  }

  /** @param {string} cause @param {() => unknown} [again] */
  unable(cause, again = () => location.reload()) {
    const advice = h("p.small", `Nothing on this page has been checked. ${BROWSERS}`);
    this.#set("unable", h("p", sentence(cause)), button("Try again", again), advice);
  }

  /** @param {Answer} answer @param {Child} about @param {Child[]} more What to offer or add. */
  conclude(answer, about, ...more) {
    const { report, meaning, left_out: leftOut, trust, fork_kept = [], error = "" } = answer;
    this.#about = about;
    if (!report) {
      this.#set("incomplete", h("p", sentence(error)), more);
      return this.#retitle("Nothing was checked");
    }
    const fork = () => save("fork-evidence.json", JSON.stringify(report.fork, null, 1));
    this.#set(
      report.verdict,
      trust?.conflict && h("p.alarm", { role: "alert" }, trust.conflict),
      leftOut && h("p", h("strong", leftOut)),
      h("p", meaning),
      report.fork && button("Save both checkpoints as evidence", fork),
      fork_kept.length > 0 && forkMemory(fork_kept),
      more,
      isExplore() && answer.needs?.want === "key" && button("Enter the log's key", askForKey),
      h("p.small", report.log && ["The log is ", h("bdi", logName(report.log)), ". "], trust?.said),
      !isOffline && elsewhere(answer),
    );
    if (answer.only_the_value) this.#retitle("Failed: the value does not match");
    if (leftOut) {
      this.#retitle("Verified, but records are left out");
      this.#element.className = "partial";
    }
  }

  /** @param {string} headline */
  #retitle(headline) {
    this.#element.querySelector("h2")?.replaceChildren(headline);
  }
}
