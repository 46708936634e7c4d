// A permalink in small, for a frame in another page: the verdict and the outcome, drawn and posted.
import { badgeFor, ownRecord } from "./address.js";
import { Core } from "./core.js";
import { h, show } from "./dom.js";
import { HEADLINES } from "./draw/banner.js";
import { replaceDocument } from "./frame.js";
import { takeOverStyles } from "./styles.js";
import { logName, messageOf, sentence } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @import { Posted } from "./messages.js" */

/** What is posted when the core gives no verdict. */
const NOTHING = {
  code: "",
  capsule_id: null,
  log: null,
  key: null,
  outcome: "unknown",
  human: "none",
  findings: [],
  complete: false,
};

/**
 * Only the page that the address names is told, since any page may frame a redirect to this one.
 * @param {Posted} message
 */
function post(message) {
  const origin = URL.canParse(badgeFor()) ? new URL(badgeFor()).origin : "null";
  if (origin === "null" || parent === self) return;
  parent.postMessage({ type: "capsulelog", ...message }, origin);
}

/** The link that the badge was made from. */
function inFull() {
  const url = new URL(location.href);
  const parts = url.hash.slice(1).split("&");
  url.hash = parts.filter((part) => !part.startsWith("badge=")).join("&");
  return h("a", { href: url.href, target: "_blank", rel: "noreferrer" }, "Open the record");
}

export class Badge {
  #core = new Core();
  #banner = h("section", { id: "banner", role: "status" });

  constructor() {
    takeOverStyles();
    replaceDocument(h("body.badge", h("main", this.#banner)));
    document.title = "A record's badge";
  }

  /** @param {keyof typeof HEADLINES} state @param {Child[]} children */
  #set(state, ...children) {
    show(this.#banner, h("h2", HEADLINES[state]), children);
    this.#banner.dataset.verify = state;
  }

  /** Check the record that the address names. */
  async check() {
    this.#set("checking");
    try {
      const request = { badge: location.href };
      const answer = await this.#core.ask(request, undefined, undefined, ownRecord());
      if (!answer) return;
      const { posted, group, outcome, cautions } = answer.badge ?? {};
      if (!posted) {
        this.#set("incomplete", h("p", sentence(answer.error ?? "")));
        return post({ ...NOTHING, verdict: "incomplete" });
      }
      const { verdict, capsule_id: id, log } = posted;
      this.#set(
        verdict,
        outcome && h("p.eyebrow", "Outcome ", h("b", { class: group }, outcome)),
        cautions?.map((text) => h("p", text)),
        h(
          "p.small",
          inFull(),
          id && ` ${id.slice(0, 12)}…`,
          log && [" in ", h("bdi", logName({ origin: log }))],
        ),
      );
      post(posted);
    } catch (error) {
      this.#set("unable", h("p", sentence(messageOf(error))));
      post({ ...NOTHING, verdict: "unable" });
    }
  }
}
