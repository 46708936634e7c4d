// The banner: the one place on the page that states a verdict. It always says of what.
import { isOffline, recordAt, SITE, valueIn } from "../address.js";
import { button, h, show } from "../dom.js";
import { save } from "../files.js";
import { counted, logName, number, sentence, tamed } from "../words.js";
import { askForKey } from "./trust.js";

/** @import { Child } from "../dom.js" */
/** @import { Answer, Progress } from "../messages.js" */
/** @import { Page, Subject } from "../page.js" */
/** @import { Report } from "../report.js" */

const HEADLINES = {
  checking: "Checking…",
  verified: "Verified",
  incomplete: "Not fully checked",
  failed: "Failed: do not rely on this",
  unable: "The verifier could not run",
};
const KEY_SOURCES = {
  link: "Its key came from the link that you opened.",
  saved: "Its key is the one that you saved in this browser.",
  pasted: "Its key is the one that you pasted.",
  host: "Its key came from the host.",
};

/** @param {string} name */
const quote = (name) => ["“", h("bdi", tamed(name)), "”"];

/** @param {File[]} files @returns {Child} */
function fileNames(files) {
  const names = files.slice(0, 3).map(({ name }, at) => [at > 0 && ", ", quote(name)]);
  const more = files.length > 3 && ` and ${number(files.length - 3)} more`;
  return [files.length === 1 ? "The file " : `${counted(files.length, "file")}: `, names, more];
}

/** @param {Subject} subject @param {Report} [report] @returns {Child} */
function nameOf({ files, link, receipt, disclosed }, report) {
  const also = disclosed && ", with the value that you gave";
  if (receipt) return ["The receipt ", quote(receipt.files.receipt.name)];
  if (files) return [fileNames(files), also];
  if (link) return ["The link ", quote(link), also];
  const id = report?.capsule_id ?? (recordAt(location.href)?.id || valueIn("id"));
  if (valueIn("audit") === "1" && !report?.capsule_id) return "The whole log";
  if (!/^[0-9a-f]{64}$/.test(id)) return id && [/^\d+$/.test(id) ? `Entry ${id}` : quote(id), also];
  const entry = report?.entry === undefined ? "Capsule" : `Entry ${number(report.entry)}, capsule`;
  return [`${entry} ${id.slice(0, 12)}…`, also];
}

/** @param {Report} report */
function meaningOf(report) {
  if (report.reason) return sentence(report.reason);
  if (report.verdict !== "verified") return "Some checks did not run.";
  if (report.disclosures)
    return "This record is in the log, and what you supplied is what it committed to.";
  if (report.counts) return "Every entry of this log passed every check.";
  if ("leaf" in report)
    return `The receipt holds under the key that you gave. The leaf is ${report.leaf}.`;
  if (!report.capsule_id)
    return "These capsules are in the log, and it holds no later one of their chains.";
  return "This record is in the log, and has not changed since it was sealed.";
}

function codeNotice() {
  const link = h(
    "a",
    { href: `${SITE}verify/capsulelog-verifier.html`, download: true },
    "a copy of your own",
  );
  return [" The code that checked came from this host; if you doubt the host, use ", link, "."];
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

  /** @param {Subject} subject @param {() => void} stop */
  checking(subject, stop) {
    this.#about = nameOf(subject);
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

  /** @param {Answer} answer @param {Page} page */
  conclude({ report, meaning, trust, error = "" }, page) {
    this.#about = nameOf(page.subject, report);
    const alone = () => page.check({ ...page.subject, disclosed: undefined });
    const back = page.subject.disclosed && button("Check the record alone", alone);
    if (!report)
      return this.#set("incomplete", h("p", `Nothing was checked. ${sentence(error)}`), back);
    const fork = () => save("fork-evidence.json", JSON.stringify(report.fork, null, 1));
    this.#set(
      report.verdict,
      trust?.conflict && h("p.alarm", { role: "alert" }, trust.conflict),
      h("p", meaning ?? meaningOf(report)),
      report.fork && button("Save both checkpoints as evidence", fork),
      back,
      trust?.source === "host" && button("Enter the log's key", askForKey),
      h(
        "p.small",
        report.log && ["The log is ", h("bdi", logName(report.log)), ". "],
        trust?.source && KEY_SOURCES[trust.source],
        !isOffline && codeNotice(),
      ),
    );
  }
}
