// The worker: starts Pyodide from bytes that the page has already checked, then relays questions.
import "./classic-worker.js";
import { loadPyodide } from "pyodide";
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { requireEd25519, verifyPacked } from "./signatures.js";
import { messageOf } from "./words.js";

/** @import { Download, FromWorker, RuntimeParts, ToWorker } from "./messages.js" */

const HOME = "https://runtime.invalid/";

let isInterrupted = false;
let tickets = 0;
/** @type {Map<number, (reply: Download) => void>} */
const awaited = new Map();

/** @param {FromWorker} message */
const send = (message) => postMessage(message);

/** @param {string} url @param {number} limit @returns {Promise<Download>} */
const download = (url, limit) =>
  new Promise((resolve) => {
    awaited.set(++tickets, resolve);
    send({ kind: "download", ticket: tickets, url, limit });
  });

/** @param {RuntimeParts} parts */
async function start([wasm, python, cbor]) {
  await requireEd25519();
  // Pyodide's loader is answered from memory. It asks for the library and for the module.
  const network = self.fetch;
  self.fetch = async (url) => new Response(String(url).endsWith(".zip") ? python : null);
  // It only logs a failure to instantiate, and then waits for ever.
  /** @type {Promise<never>} */
  const refused = new Promise((_, reject) => {
    WebAssembly.instantiateStreaming = (_response, imports) =>
      new Promise((resolve) =>
        WebAssembly.instantiate(wasm, imports).then(
          (instance) => resolve({ instance, module: wasm }),
          reject,
        ),
      );
  });
  const lockFileContents = JSON.stringify({ info: { abi_version: "2026_0" }, packages: {} });
  const loading = loadPyodide({ indexURL: HOME, createPyodideModule, lockFileContents });
  const pyodide = await Promise.race([refused, loading]);
  self.fetch = network;

  pyodide.FS.writeFile("/lib/_cbor2.so", new Uint8Array(cbor));
  const host = {
    download,
    interrupted: () => isInterrupted,
    /** @param {string} answer */
    partial: (answer) => send({ kind: "partial", answer: JSON.parse(answer) }),
    /** @param {import("pyodide/ffi").PyBuffer} packed */
    verify: (packed) => verifyPacked(packed.toJs()),
    /** @param {string} task @param {number} done @param {number} [total] */
    progress: (task, done, total) => send({ kind: "progress", progress: { task, done, total } }),
  };
  return { pyodide, host, bridge: pyodide.pyimport("bridge") };
}

/**
 * In the global scope, where tests can reach the interpreter.
 * @type {{ runtime?: ReturnType<typeof start> }}
 */
const scope = Object(self);

self.onmessage = async (/** @type {MessageEvent<ToWorker>} */ { data }) => {
  if (data.kind === "downloaded") {
    awaited.get(data.ticket)?.(data.reply);
    awaited.delete(data.ticket);
    return;
  }
  isInterrupted = data.kind === "interrupt";
  if (data.kind === "interrupt") return;
  try {
    scope.runtime ??= start(data.parts);
    const { pyodide, bridge, host } = await scope.runtime;
    const [, , , rest] = data.parts;
    if (rest) pyodide.FS.writeFile("/lib/rest.zip", new Uint8Array(rest));
    const answer = await bridge.ask(JSON.stringify(data.request), host);
    send({ kind: "answer", answer: JSON.parse(answer) });
  } catch (error) {
    // The last line of a Python traceback says what went wrong.
    send({ kind: "failure", message: messageOf(error).trim().split("\n").pop() ?? "" });
  }
};
