// The banner: the one place on the page that states a verdict. It always says of what.
import { isOffline, SITE } from "../address.js";
import { button, h, show } from "../dom.js";
import { save } from "../files.js";
import { forgetSeen } from "../memory.js";
import { logName, number, sentence } from "../words.js";
import { askForKey } from "./trust.js";

/** @import { Child } from "../dom.js" */
/** @import { Answer, Progress } from "../messages.js" */

const HEADLINES = {
  checking: "Checking…",
  verified: "Verified",
  incomplete: "Not fully checked",
  failed: "Failed: do not rely on this",
  unable: "The verifier could not run",
};
const KEY_SOURCES = {
  link: "came from the link that you opened.",
  saved: "is the one that you saved in this browser.",
  pasted: "is the one that you pasted.",
  host: "came from the host.",
};

function codeNotice() {
  const link = h(
    "a",
    { href: `${SITE}verify/capsulelog-verifier.html`, download: true },
    "a copy of your own",
  );
  return [" The code that checked came from this host; if you doubt the host, use ", link, "."];
}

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

  /** @param {string} cause */
  unable(cause) {
    const advice =
      "Nothing on this page has been checked. Try a current browser, or the command line.";
    this.#set("unable", h("p", sentence(cause)), h("p.small", advice));
  }

  /** @param {Answer} answer @param {Child} about @param {Child[]} more What to offer or add. */
  conclude({ report, meaning, trust, fork_kept = [], error = "" }, about, ...more) {
    this.#about = about;
    if (!report)
      return this.#set("incomplete", h("p", `Nothing was checked. ${sentence(error)}`), more);
    const fork = () => save("fork-evidence.json", JSON.stringify(report.fork, null, 1));
    this.#set(
      report.verdict,
      trust?.conflict && h("p.alarm", { role: "alert" }, trust.conflict),
      h("p", meaning),
      report.fork && button("Save both checkpoints as evidence", fork),
      fork_kept.length > 0 && forkMemory(fork_kept),
      more,
      trust?.source === "host" && button("Enter the log's key", askForKey),
      h(
        "p.small",
        report.log && ["The log is ", h("bdi", logName(report.log)), ". "],
        trust?.source && `${report.log ? "Its" : "The"} key ${KEY_SOURCES[trust.source]}`,
        !isOffline && codeNotice(),
      ),
    );
  }
}
