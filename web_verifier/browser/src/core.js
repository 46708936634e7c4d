// The page's line to the verification core. RUNTIME, set by the build, pins each part by hash.
import { readBody } from "./download.js";
import { inflate } from "./inflate.js";

const PARTS = RUNTIME;
const SCRIPT_URL = document.currentScript.src;
const TOTAL = Object.values(PARTS).reduce((sum, part) => sum + part.size, 0);
const policy = window.trustedTypes?.createPolicy("worker", { createScriptURL: (url) => url });

export const isOffline = !SCRIPT_URL;

async function sha256(bytes) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function loadPart(part, onBytes) {
  if (isOffline) {
    const text = document.getElementById(part.name).textContent;
    return Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
  }
  // A part's name holds its hash, so a cached copy will do at any age, unless it is a bad one.
  for (const cache of ["force-cache", "reload"]) {
    const response = await fetch(new URL(`runtime/${part.name}`, SCRIPT_URL), { cache });
    const bytes = await readBody(response, (size) => {
      if (response.ok && size > part.size) throw new Error(`${part.name} is too large`);
      onBytes(size);
    });
    if ((await sha256(bytes)) === part.sha256) return bytes;
  }
  throw new Error(`the host's copy of ${part.name} is missing or altered`);
}

/** Starts every download, and unpacks each part as it arrives. */
function loadRuntime(onProgress) {
  if (!crypto.subtle) throw new Error("a browser checks signatures only on https pages");
  const arrived = {};
  const load = (name) =>
    loadPart(PARTS[name], (size) => {
      arrived[name] = size;
      const done = Object.values(arrived).reduce((a, b) => a + b);
      onProgress({ task: "Loading the verifier", done, total: TOTAL, bytes: true });
    });
  // A worker made from a blob inherits the page's security policy. One from a URL does not.
  const source = load("worker").then(async (bytes) => URL.createObjectURL(await inflate(bytes, "text/javascript").blob()));
  const compiled = load("wasm").then((bytes) => WebAssembly.compileStreaming(inflate(bytes, "application/wasm")));
  const unpacked = (name) => load(name).then((bytes) => inflate(bytes).arrayBuffer());
  const parts = Promise.all([compiled, unpacked("python"), unpacked("cbor")]);
  parts.catch(() => {}); // `ask` reports it.
  return { source, parts };
}

export class Core {
  #runtime;
  #worker;
  #waiting;
  #turn = 0;

  /** Resolves to the core's answer, or to null if it is stopped or a later question replaces it. */
  async ask(request, onProgress = () => {}) {
    this.stop();
    const turn = this.#turn;
    this.#runtime ??= loadRuntime(onProgress);
    const source = await this.#runtime.source;
    if (turn !== this.#turn) return null;
    this.#worker ??= new Worker(policy?.createScriptURL(source) ?? source);
    return new Promise((resolve, reject) => {
      this.#waiting = resolve;
      const fail = (message) => turn === this.#turn && (reject(new Error(message)), this.stop());
      const send = (parts) => {
        if (turn !== this.#turn) return;
        onProgress({ task: "Running the checks" });
        this.#worker.postMessage({ request: JSON.stringify(request), parts });
      };
      this.#worker.onerror = (event) => fail(event.message || "the worker did not start");
      this.#worker.onmessage = ({ data }) => {
        if (data.progress) return onProgress(data.progress);
        if (data.failure) return fail(data.failure);
        this.#waiting = null;
        resolve(data.answer);
      };
      this.#runtime.parts.then(send).catch((error) => fail(error.message));
    });
  }

  stop() {
    this.#turn += 1;
    if (!this.#waiting) return;
    this.#worker.onmessage = null;
    this.#worker.terminate();
    this.#waiting(null);
    this.#worker = this.#waiting = null;
  }
}
