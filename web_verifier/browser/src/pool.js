// Shares out a scan's tasks among the first worker, which folds their results, and its helpers.
// Tasks and results are Python's pickles. They pass only between these workers.

/** @import { FromWorker, RuntimeParts, Sharing, Task, ToWorker, Wanted } from "./messages.js" */

/**
 * @typedef {object} Member
 * @property {Worker} worker
 * @property {boolean} isReady Whether its Python has started.
 * @property {Map<number, Task>} tasks Those that it has in hand, by their tickets.
 * @property {number} downloads How many it is waiting for.
 * @property {ReturnType<typeof setTimeout>} [timer]
 */

const MOST_WORKERS = 8;
/** Starting a helper costs as much as checking about half this many bundles. */
const WORTH_STARTING = 12;
/** With a second task, a worker has something to do while the first one's files arrive. */
const TASKS_EACH = 2;
/** For all helpers together. With more, a slow line would have each of them time out. */
const MOST_DOWNLOADS = 8;
/** A helper that is silent for this long is idle or dead. No browser says when a worker dies. */
const SILENCE_MS = 10_000;

/** One for each core, and at most one for each gigabyte, which only Chromium tells. */
function workersAllowed() {
  const gigabytes = Number(Reflect.get(navigator, "deviceMemory") ?? 4);
  return Math.ceil(Math.min(navigator.hardwareConcurrency, gigabytes, MOST_WORKERS));
}

/** @param {Worker} worker @param {boolean} isReady @returns {Member} */
const memberOf = (worker, isReady) => ({ worker, isReady, tasks: new Map(), downloads: 0 });

export class Pool {
  #first;
  /** @type {Set<Member>} */
  #helpers = new Set();
  /** @type {Task[]} */
  #queue = [];
  /** @type {Set<Promise<unknown>>} */
  #downloads = new Set();
  #vacancies = 0;
  #startWorker;
  #parts;
  #serve;

  /**
   * @param {Worker} first
   * @param {() => Worker} startWorker
   * @param {RuntimeParts} parts
   * @param {(worker: Worker, wanted: Wanted) => Promise<void>} serve
   */
  constructor(first, startWorker, parts, serve) {
    this.#first = memberOf(first, true);
    this.#startWorker = startWorker;
    this.#parts = parts;
    this.#serve = serve;
  }

  /**
   * For a new question. What the last one left undone is dropped, and helpers may be started.
   * @returns {Sharing | undefined}
   */
  open() {
    const workers = workersAllowed();
    this.#queue = [];
    this.#first.tasks.clear();
    this.#vacancies = workers - 1 - this.#helpers.size;
    // As many tasks wait as are in hand, since the first worker makes none while it runs one.
    return workers > 1 ? { width: 2 * TASKS_EACH * workers, least: WORTH_STARTING } : undefined;
  }

  /** End the helpers. Until it is opened again, the first worker runs every task. */
  close() {
    this.#vacancies = 0;
    for (const helper of this.#helpers) this.#dismiss(helper);
    this.#deal();
  }

  /**
   * A task to run, or the result of one.
   * @param {Extract<FromWorker, { kind: "task" | "reply" }>} message
   */
  take(message, from = this.#first) {
    if (message.kind === "task") this.#queue.push(message);
    else {
      from.tasks.delete(message.ticket);
      this.#first.worker.postMessage(message, [message.reply.buffer]);
    }
    this.#deal();
  }

  /** The earliest task goes to whoever has fewest. A helper is started only if one has to wait. */
  #deal() {
    const ready = [...this.#helpers, this.#first].filter(({ isReady }) => isReady);
    this.#queue.sort((a, b) => a.ticket - b.ticket);
    while (this.#queue.length) {
      const member = ready.reduce((a, b) => (b.tasks.size < a.tasks.size ? b : a));
      if (member.tasks.size >= TASKS_EACH) break;
      const [task] = this.#queue.splice(0, 1);
      member.tasks.set(task.ticket, task);
      member.worker.postMessage(task);
      this.#watch(member);
    }
    if (this.#queue.length && this.#vacancies > 0) this.#hire();
  }

  #hire() {
    this.#vacancies -= 1;
    try {
      const helper = memberOf(this.#startWorker(), false);
      this.#helpers.add(helper);
      this.#watch(helper);
      helper.worker.onmessage = ({ data }) => this.#hear(helper, data);
      helper.worker.onerror = (event) => {
        event.preventDefault();
        this.#lose(helper);
      };
      /** @type {ToWorker} */
      const message = { kind: "help", parts: this.#parts };
      helper.worker.postMessage(message);
    } catch {
      // The browser allows no more workers. Those that there are will do.
    }
  }

  /** @param {Member} helper @param {FromWorker} message */
  async #hear(helper, message) {
    if (message.kind === "failure") return this.#lose(helper);
    if (message.kind === "reply") this.take(message, helper);
    else if (message.kind === "ready") {
      helper.isReady = true;
      this.#deal();
    } else if (message.kind === "download") {
      helper.downloads += 1;
      await this.#download(helper, message);
      helper.downloads -= 1;
    }
    this.#watch(helper);
  }

  /** @param {Member} helper @param {Wanted} wanted */
  async #download(helper, wanted) {
    while (this.#downloads.size >= MOST_DOWNLOADS) await Promise.race(this.#downloads);
    if (!this.#helpers.has(helper)) return;
    const served = this.#serve(helper.worker, wanted).finally(() => this.#downloads.delete(served));
    this.#downloads.add(served);
    await served;
  }

  /** Count a helper's silence from now. A slow host is not its fault. @param {Member} member */
  #watch(member) {
    if (!this.#helpers.has(member)) return;
    clearTimeout(member.timer);
    member.timer = setTimeout(() => {
      if (member.downloads) return;
      if (member.isReady && !member.tasks.size) this.#vacancies += 1;
      this.#lose(member);
    }, SILENCE_MS);
  }

  /** A task that fails everywhere ends with the first worker, whose failure is the question's. */
  #lose(/** @type {Member} */ helper) {
    this.#dismiss(helper);
    this.#deal();
  }

  /** @param {Member} helper */
  #dismiss(helper) {
    this.#helpers.delete(helper);
    clearTimeout(helper.timer);
    Object.assign(helper.worker, { onmessage: null, onerror: null }).terminate();
    this.#queue.push(...helper.tasks.values());
  }
}
