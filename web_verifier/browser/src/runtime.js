// Loading the worker's code and Python. No part is used unless it has the hash that the build gave it.
import { isOffline, SITE } from "./address.js";
import { readBody } from "./download.js";

/** @import { Progress, RuntimeParts } from "./messages.js" */

const SLICE = 200_000;
const PARTS = Object.values(RUNTIME);
/** The offline verifier holds its parts in elements, which do not outlast the first drawing. */
const INLINED = new Map(PARTS.map(({ name }) => [name, document.getElementById(name)]));

/** @param {Uint8Array<ArrayBuffer>} bytes */
async function sha256(bytes) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** After whatever else is waiting. A timer would crawl in a hidden tab. */
const nextTurn = () =>
  new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });

/**
 * A slice at a time, since the worker cannot start while this thread is busy.
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @param {string} type
 */
function inflate(bytes, type) {
  let at = 0;
  const slices = new ReadableStream({
    async pull(queue) {
      if (at) await nextTurn();
      queue.enqueue(bytes.subarray(at, at + SLICE));
      at += SLICE;
      if (at >= bytes.length) queue.close();
    },
  });
  const stream = slices.pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream, { headers: { "Content-Type": type } });
}

/** @param {RuntimePart} part @param {(size: number) => void} onBytes */
async function loadPart(part, onBytes) {
  if (isOffline) {
    const text = INLINED.get(part.name)?.textContent ?? "";
    return Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
  }
  // A part's name holds its hash, so a cached copy will do at any age, unless it is a bad one.
  for (const cache of /** @type {const} */ (["force-cache", "reload"])) {
    const response = await fetch(`${SITE}verify/runtime/${part.name}`, { cache });
    const bytes = await readBody(response, (size) => {
      if (response.ok && size > part.size) throw new Error(`${part.name} is too large`);
      onBytes(size);
    });
    if ((await sha256(bytes)) === part.sha256) return bytes;
  }
  throw new Error(`the host's copy of ${part.name} is missing or altered`);
}

/**
 * Starts the downloads, and unpacks each part as it arrives.
 * @param {(progress: Progress) => void} onProgress
 */
export function loadRuntime(onProgress) {
  if (!crypto.subtle) throw new Error("a browser checks signatures only on https pages");
  /** @type {Record<string, number>} */
  const arrived = {};
  let total = 0;
  /** @param {keyof typeof RUNTIME} name */
  const load = async (name, type = "application/octet-stream") => {
    total += RUNTIME[name].size;
    const bytes = await loadPart(RUNTIME[name], (size) => {
      arrived[name] = size;
      const done = Object.values(arrived).reduce((a, b) => a + b);
      onProgress({ task: "Loading the verifier", done, total, bytes: true });
    });
    return inflate(bytes, type);
  };
  // A worker made from a blob inherits the page's security policy. One from a URL does not.
  const source = load("worker").then(async (code) =>
    URL.createObjectURL(new Blob([await code.arrayBuffer()], { type: "text/javascript" })),
  );
  /** @type {Promise<RuntimeParts>} */
  const parts = Promise.all([
    WebAssembly.compileStreaming(load("wasm", "application/wasm")),
    load("python").then((library) => library.arrayBuffer()),
  ]);
  parts.catch(() => {}); // A question that waits for them reports it.
  return { source, parts };
}
