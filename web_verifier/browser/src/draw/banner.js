// The banner: the one place on the page that states a verdict.
import { isOffline } from "../core.js";
import { button, h, logName, number, save, show } from "../dom.js";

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
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${/[.?]$/.test(text) ? "" : "."}`;

function meaning(report) {
  if (report.reason) return sentence(report.reason);
  if (report.verdict !== "verified") return "Some checks did not run.";
  if (report.disclosures) return "This record is in the log, and what you supplied is what it committed to.";
  if (report.counts) return "Every entry of this log passed every check.";
  if (report.leaf) return `The receipt holds under the key that you gave. The leaf is ${report.leaf}.`;
  if (!report.capsule_id) return "These capsules are in the log, and it holds no later one of their chains.";
  return "This record is in the log, and has not changed since it was sealed.";
}

function codeNotice(page) {
  if (isOffline) return null;
  const href = `${page.isPermalink ? "../../verify/" : ""}capsulelog-verifier.html`;
  const link = h("a", { href, download: true }, "a copy of your own");
  return [" The code that checked came from this host; if you doubt the host, use ", link, "."];
}

export class Banner {
  #element;
  #onStop;
  #meter;

  constructor(element, onStop) {
    this.#element = element;
    this.#onStop = onStop;
  }

  #set(state, ...children) {
    show(this.#element, h("h2", HEADLINES[state]), children);
    this.#element.hidden = false;
    this.#element.dataset.verify = state;
  }

  hide() {
    this.#element.hidden = true;
    delete this.#element.dataset.verify;
  }

  checking() {
    this.#meter = { text: h("span", "Nothing is checked yet."), bar: h("progress", { "aria-label": "Progress" }) };
    const meter = h("p.meter", { "aria-live": "off" }, this.#meter.bar, this.#meter.text);
    this.#set("checking", meter, button("Stop", this.#onStop));
  }

  progress({ task, done, total, bytes }) {
    const amount = (n) => (bytes ? `${(n / 1e6).toFixed(1)} MB` : number(n));
    const count = done === undefined ? "" : `: ${amount(done)}${total ? ` of ${amount(total)}` : ""}`;
    this.#meter.text.textContent = task + count;
    if (total) this.#meter.bar.value = done / total;
    else this.#meter.bar.removeAttribute("value");
  }

  stopped() {
    this.#set("incomplete", h("p", "You stopped the check, so nothing is proven."));
  }

  unable(cause) {
    const advice = "Nothing on this page has been checked. Try a current browser, or the command line.";
    this.#set("unable", h("p", sentence(cause)), h("p.small", advice));
  }

  conclude({ report, trust, error }, page) {
    const alone = () => page.check({ ...page.subject, disclosed: undefined });
    const back = page.subject.disclosed && button("Check the record alone", alone);
    if (error) return this.#set("incomplete", h("p", `Nothing was checked. ${sentence(error)}`), back);
    const fork = () => save("fork-evidence.json", JSON.stringify(report.fork, null, 1));
    this.#set(
      report.verdict,
      trust?.conflict && h("p.alarm", { role: "alert" }, trust.conflict),
      h("p", meaning(report)),
      report.fork && button("Save both checkpoints as evidence", fork),
      back,
      trust?.source === "host" && button("Enter the log's key", () => page.askForKey()),
      h("p.small", report.log && ["The log is ", h("bdi", logName(report)), ". "], KEY_SOURCES[trust?.source], codeNotice(page)),
    );
  }
}
