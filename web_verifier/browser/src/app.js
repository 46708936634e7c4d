// The permalink page and the verifier page. They ask the core, and draw what it answers.
import { Core } from "./core.js";
import { base64Of, h, show } from "./dom.js";
import { Banner } from "./draw/banner.js";
import { drawResult } from "./draw/result.js";
import { questionForm, receiptForm } from "./draw/questions.js";
import { trustPanel } from "./draw/trust.js";
import { carryTrust } from "./fragment.js";
import { isForgetful, recall, remember } from "./memory.js";

const FORGETFUL = "This browser's storage is full or turned off, so keys and checkpoints will be forgotten when you leave this page.";

const core = new Core();
const byId = (id) => document.getElementById(id);
const isPermalink = !byId("ask");
const banner = new Banner(byId("banner"), () => (core.stop(), banner.stopped()));
const [story, proofs, aside] = [byId("story"), h("div"), h("aside", { "aria-label": "Checks and tools" })];
byId("limits").after(proofs);
byId("columns").append(aside);

/** Whatever an earlier check drew would pass for the next one's. The host's own text is labelled. */
function clear() {
  if (!story.querySelector(".unchecked")) show(story);
  show(proofs);
  show(aside);
  // Once there is a verdict to wait for, it comes first.
  if (!isPermalink && !byId("columns").nextElementSibling?.matches("#questions")) byId("columns").after(byId("questions"));
  scrollTo(0, 0);
}

const page = {
  isPermalink,
  pasted: "",
  /** What is being checked besides the address: files, a receipt, disclosed values. */
  subject: {},

  async check(subject = page.subject) {
    page.subject = subject;
    const memory = recall();
    banner.checking();
    clear();
    try {
      const request = { url: location.href, memory, pasted: page.pasted, ...subject };
      const answer = await core.ask(request, (progress) => banner.progress(progress));
      if (!answer) return;
      keepCheckpoints(memory.seen, answer.seen ?? {});
      if (isForgetful()) answer.report?.warnings.push(FORGETFUL);
      if (answer.report) drawResult(answer, page, { story, proofs, aside });
      if (!subject.receipt) aside.append(trustPanel(answer, page));
      banner.conclude(answer, page);
    } catch (error) {
      banner.unable(error.message);
    }
  },

  async checkFiles(files) {
    try {
      const read = [...files].map(async (file) => ({ name: file.name, data: await base64Of(file) }));
      await page.check({ files: await Promise.all(read) });
    } catch (error) {
      core.stop();
      clear();
      banner.conclude({ error: error.message }, page);
    }
  },

  /** Resolves to a sentence if the text is not a usable key, policy or list of producer keys. */
  async fault(validate, text) {
    return (await core.ask({ validate, text }))?.error;
  },
};

function keepCheckpoints(before, after) {
  remember(({ seen }) => {
    // If another tab has moved a log on meanwhile, its checkpoint stays.
    for (const key in after) if (seen[key] === before[key]) seen[key] = after[key];
  });
}

function start() {
  if (!isPermalink) show(byId("ask"), questionForm(page), receiptForm(page));
  if (isPermalink || /[#&](id=.|audit=1)/.test(location.hash)) return page.check({});
  core.stop();
  banner.hide();
  for (const part of [story, proofs, aside]) show(part);
}

if (!isPermalink) {
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    if (event.target.closest?.("details") || !event.dataTransfer.files.length) return;
    event.preventDefault();
    page.checkFiles(event.dataTransfer.files);
  });
}
carryTrust(document);
addEventListener("hashchange", start);
start();
