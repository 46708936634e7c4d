// One question's downloads. Those that the site's hints foresee start while Python does.
// The core still asks for each file and checks it, so a wrong hint only wastes a fetch.
import { SITE } from "./address.js";
import { download, TIMEOUT_MS, TOO_LARGE, TOO_SLOW } from "./download.js";

/** @import { Download } from "./messages.js" */

/**
 * @typedef {{ size: number, files: string[], each: string[], hashes?: string[],
 *   ancestors: number, repeats?: string | null }} HeadHint
 * @typedef {{ files: Record<string, number>, parents: Record<string, string>,
 *   answering?: string[] }} BundleHint
 * @typedef {{ id: string, checkpoint: string, since: number, files: Map<string, Download> }} Kept
 */

const MAX_FILES = 128;
const MAX_BYTES = 2 * 1024 * 1024;
/** A host that is slow with its hints holds up a verdict no longer than this. */
const PATIENCE_MS = 1000;
/** A shard may have been stale when it came, so none is kept for as long as a host may cache it. */
const KEPT_MS = 120_000;
const DIGITS = 8;
/** It cannot lead out of the log. */
const PATH = /^\w+(?:[./]\w+)*$/;
/** These are written only as the log grows. Records are not: a capsule can be taken down. */
const LASTING = /^(tile|index)\//;
const CHECKPOINT = `${SITE}checkpoint`;
/** A permalink's page links to its records, and their hint has the same number. */
const BUNDLE = document
  .querySelector("article a[href*='records/']")
  ?.getAttribute("href")
  ?.match(/records\/((?:x\d{3}\/)*\d{3})\.json$/)?.[1];

/** @param {string} id @param {HeadHint} head @param {BundleHint} [bundle] */
function* foreseen(id, head, bundle) {
  yield* head.files;
  let next = id.slice(0, DIGITS);
  if (bundle && next in bundle.parents) {
    for (const [path, size] of Object.entries(bundle.files)) if (size <= head.size) yield path;
  }
  let inTrail = true; // Only a trail's look-ups are proved, which takes the shards' hashes.
  for (let left = Math.min(head.ancestors, MAX_FILES); next && left >= 0; left -= 1) {
    const hashes = inTrail ? (head.hashes ?? []) : [];
    // One list stands for the look-ups of all other ancestors that are in the same bundle.
    if (!inTrail && head.repeats && bundle && next in bundle.parents) yield head.repeats;
    else {
      for (const path of [...head.each.slice(0, DIGITS), ...hashes.slice(0, DIGITS)]) {
        yield path.replace(/\{(\d)\}/g, (_, place) => next[place]);
      }
    }
    inTrail &&= Boolean(bundle?.answering?.includes(next));
    next = bundle?.parents[next] ?? "";
  }
}

export class Downloads {
  #control = new AbortController();
  #began = Date.now();
  /** @type {Map<string, Promise<Download>>} */
  #ahead = new Map();
  /** @type {Promise<unknown> | undefined} */
  #planned;
  /**
   * What a step from here to another capsule may use again.
   * @type {Kept | undefined}
   */
  kept;
  /** Whether it uses what an earlier question fetched. */
  isStep = false;

  /**
   * @param {string} [id] The capsule of this site's log that the question is about.
   * @param {Promise<unknown>} [started] The worker. The log's files wait for it, since they would
   *   hold it up, and have time to arrive while Python starts.
   * @param {Kept} [before] From the last question, if it was verified.
   */
  constructor(id, started, before) {
    if (!id) return;
    const checkpoint = this.#start(CHECKPOINT);
    this.#ahead.set(CHECKPOINT, checkpoint);
    const spelt = checkpoint.then(({ body }) => body?.join());
    const ready = Promise.all([spelt, started]).then(([text]) => text);
    const tired = ready.then(() => new Promise((done) => setTimeout(done, PATIENCE_MS)));
    this.#planned = Promise.race([this.#plan(id, ready, before).catch(() => {}), tired]);
  }

  /** @param {string} url */
  #start = (url) => download(url, MAX_BYTES, this.#control.signal);

  /** @param {string} name */
  async #hint(name) {
    const { body } = await this.#start(`${SITE}ahead/${name}.json`);
    return body && JSON.parse(new TextDecoder().decode(body));
  }

  /** @param {string} id @param {Promise<string | undefined>} checkpoint @param {Kept} [before] */
  async #plan(id, checkpoint, before) {
    const ahead = this.#ahead;
    const hints = [this.#hint("head"), BUNDLE && this.#hint(BUNDLE).catch(() => {})];
    // The checkpoint comes first, as it does in the core, so that no file is older than it.
    const [text, head, bundle] = await Promise.all([checkpoint, ...hints]);
    if (!text || ahead !== this.#ahead) return;
    const fits = before?.checkpoint === text && this.#began - before.since < KEPT_MS;
    const earlier = fits && before.id !== id ? before : undefined;
    this.isStep = Boolean(earlier);
    this.kept = { id, checkpoint: text, since: earlier?.since ?? this.#began, files: new Map() };
    for (const path of [...new Set(foreseen(id, head, bundle))].slice(0, MAX_FILES)) {
      const url = SITE + path;
      if (!PATH.test(path) || url === CHECKPOINT) continue;
      const again = earlier?.files.get(url);
      ahead.set(url, again ? Promise.resolve(again) : this.#start(url));
    }
  }

  /**
   * The same reply as a fetch of its own would give. What came early is given out once.
   * @param {string} url
   * @param {number} limit
   * @returns {Promise<Download>}
   */
  async get(url, limit) {
    const isLate = url === CHECKPOINT && Date.now() - this.#began > TIMEOUT_MS;
    await this.#planned;
    // A fetch may take this long itself. After a slower start, all is read again.
    if (isLate) this.#forget();
    const early = this.#ahead.get(url);
    this.#ahead.delete(url);
    const reply = await early;
    if (reply?.body && reply.body.length > limit) {
      return { trouble: TOO_LARGE, missing: false, tooLarge: true };
    }
    if (reply?.body && LASTING.test(url.slice(SITE.length))) {
      this.kept?.files.set(url, reply);
      return structuredClone(reply);
    }
    // Any other trouble may be with the smaller limit, or may have passed. A time-out is enough.
    if (reply && (reply.body || reply.missing || reply.trouble === TOO_SLOW)) return reply;
    if (url === CHECKPOINT) this.#forget();
    return download(url, limit, this.#control.signal);
  }

  /** Nothing that was asked for until now is given out, nor anything that a late hint adds. */
  #forget() {
    this.#ahead = new Map();
    this.kept = undefined;
  }

  /** Every download ends now, and later ones at once. */
  stop() {
    this.#control.abort();
  }
}
