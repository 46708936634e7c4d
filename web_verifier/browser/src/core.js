// The page's line to the verification core, which runs in a worker.
import { Downloads } from "./ahead.js";
import { Pool } from "./pool.js";
import { loadRuntime } from "./runtime.js";

/** @import { Answer, FromWorker, Progress, Request, ToWorker, Wanted } from "./messages.js" */

const policy = window.trustedTypes?.createPolicy("worker", { createScriptURL: (url) => url });

/**
 * The compiler does not know that a trusted URL stands for its text.
 * @param {string} url
 */
const startWorker = (url) =>
  new Worker(/** @type {string} */ (/** @type {unknown} */ (policy?.createScriptURL(url) ?? url)));

export class Core {
  /** @type {ReturnType<typeof loadRuntime> | undefined} */
  #runtime;
  /** @type {Worker | undefined} */
  #worker;
  /** @type {Pool | undefined} */
  #pool;
  /** @type {((answer: null) => void) | undefined} */
  #waiting;
  /** @type {(progress: Progress) => void} */
  #onProgress = () => {};
  /** @type {Promise<unknown>} */
  #answered = Promise.resolve();
  #downloads = new Downloads();
  #wasVerified = false;
  #turn = 0;
  /** It changes when the worker is ended, and all that it held is lost. */
  generation = 0;

  /**
   * Resolves to the core's answer, or to null if it is stopped or a later question replaces it.
   * @param {Request} request
   * @param {(progress: Progress) => void} onProgress
   * @param {(answer: Answer) => void} onPartial
   * @param {string} [id] The capsule of this site's log that the question is about.
   */
  ask(request, onProgress = () => {}, onPartial = () => {}, id = undefined) {
    this.stop();
    const answer = this.#ask(request, onProgress, onPartial, id);
    // The runtime may be what failed to arrive, so the next try loads it afresh.
    this.#answered = answer.catch(() => {
      if (!this.#worker) this.#runtime = undefined;
    });
    return answer;
  }

  /**
   * @param {Request} request
   * @param {(progress: Progress) => void} onProgress
   * @param {(answer: Answer) => void} onPartial
   * @param {string} [id]
   * @returns {Promise<Answer | null>}
   */
  async #ask(request, onProgress, onPartial, id) {
    const turn = this.#turn;
    this.#onProgress = onProgress;
    this.#runtime ??= loadRuntime((progress) => this.#onProgress(progress));
    /** @type {(started: void) => void} */
    let onStart = () => {};
    const started = this.#worker ? undefined : new Promise((resolve) => (onStart = resolve));
    const before = this.#wasVerified ? this.#downloads.kept : undefined;
    this.#downloads = new Downloads(id, started, before);
    this.#wasVerified = false;
    const { source, parts } = this.#runtime;
    const url = await source;
    if (turn !== this.#turn) return null;
    this.#worker ??= startWorker(url);
    const worker = this.#worker;
    return new Promise((resolve, reject) => {
      this.#waiting = resolve;
      /** @param {string} message */
      const fail = (message) => {
        if (turn !== this.#turn) return;
        reject(new Error(message));
        this.stop();
      };
      worker.onerror = (event) => fail(event.message || "the worker did not start");
      worker.onmessage = (/** @type {MessageEvent<FromWorker>} */ { data }) => {
        if (data.kind === "started") return onStart();
        if (data.kind === "download") return this.#serve(worker, data);
        if (data.kind === "task" || data.kind === "reply") return this.#pool?.take(data);
        if (data.kind === "progress") return onProgress(data.progress);
        if (data.kind === "partial") return onPartial(data.answer);
        if (data.kind === "failure") return fail(data.message);
        if (data.kind !== "answer") return;
        this.#waiting = undefined;
        this.#wasVerified = data.answer.report?.verdict === "verified";
        // What was kept from an earlier question may speed a verdict up, but never worsen it.
        const again = this.#downloads.isStep && !this.#wasVerified;
        resolve(again ? this.#ask(request, onProgress, onPartial, id) : data.answer);
      };
      parts
        .then((parts) => {
          if (turn !== this.#turn) return;
          onProgress({ task: "Running the checks" });
          this.#pool ??= new Pool(worker, () => startWorker(url), parts, this.#serve.bind(this));
          /** @type {ToWorker} */
          const message = { kind: "request", request, parts, sharing: this.#pool.open() };
          worker.postMessage(message);
        })
        .catch((error) => fail(error.message));
    });
  }

  /** @param {Worker} worker @param {Wanted} wanted */
  async #serve(worker, { ticket, url, limit }) {
    const reply = await this.#downloads.get(url, limit);
    const message = /** @satisfies {ToWorker} */ ({ kind: "reply", ticket, reply });
    worker.postMessage(message, reply.body ? [reply.body.buffer] : []);
  }

  /** Have the question in hand answered now, from what has been read. */
  async interrupt() {
    this.#worker?.postMessage(/** @satisfies {ToWorker} */ ({ kind: "interrupt" }));
    this.#downloads.stop();
    this.#pool?.close();
    await this.#answered;
  }

  /** Give up on the question in hand. A busy worker is ended, and an idle one is kept. */
  stop() {
    this.#turn += 1;
    if (!this.#waiting || !this.#worker) return;
    this.#downloads.stop();
    this.#worker.onmessage = null;
    this.#worker.terminate();
    this.#pool?.close();
    this.generation += 1;
    this.#waiting(null);
    this.#worker = this.#pool = this.#waiting = undefined;
  }
}
