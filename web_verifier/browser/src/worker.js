// The worker: starts Pyodide from bytes that the page has already checked, then relays questions.
// A second copy, the helper, starts no Python and only checks signatures for the first.
import "./classic-worker.js";
import { loadPyodide } from "pyodide";
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { requireEd25519, verifyPacked } from "./signatures.js";
import { messageOf } from "./words.js";

/** @import { Download, Errand, FromWorker, RuntimeParts, ToWorker } from "./messages.js" */

const HOME = "https://runtime.invalid/";
/** From this many bytes of signatures on, a helper checks them while Python goes on. */
const WORTH_A_HELPER = 100_000;

let isInterrupted = false;
let tickets = 0;
/** @type {Map<number, (reply: any) => void>} */
const awaited = new Map();

/** @param {FromWorker} message */
const send = (message) => postMessage(message);

/** @param {Errand} errand */
const askPage = (errand) =>
  new Promise((resolve) => {
    awaited.set(++tickets, resolve);
    send({ ...errand, ticket: tickets });
  });

/** The body alone, if there is one. @param {string} url @param {number} limit */
async function download(url, limit) {
  /** @type {Download} */
  const reply = await askPage({ kind: "download", url, limit });
  return reply.body ?? reply;
}

/** @param {import("pyodide/ffi").PyBuffer} buffer @returns {Promise<Uint8Array>} */
function verify(buffer) {
  const packed = buffer.toJs();
  return packed.length < WORTH_A_HELPER
    ? verifyPacked(packed)
    : askPage({ kind: "verify", packed });
}

/** @param {RuntimeParts} parts */
async function start([wasm, python]) {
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
  const [pyodide] = await Promise.all([Promise.race([refused, loading]), requireEd25519()]);
  self.fetch = network;

  const host = {
    download,
    verify,
    interrupted: () => isInterrupted,
    /** @param {string} answer */
    partial: (answer) => send({ kind: "partial", answer: JSON.parse(answer) }),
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

/** @param {Extract<ToWorker, { kind: "request" }>} question */
async function answer({ request, parts }) {
  scope.runtime ??= start(parts);
  const { bridge, host } = await scope.runtime;
  return JSON.parse(await bridge.ask(JSON.stringify(request), host));
}

self.onmessage = async (/** @type {MessageEvent<ToWorker>} */ { data }) => {
  try {
    if (data.kind === "reply") {
      awaited.get(data.ticket)?.(data.reply);
      awaited.delete(data.ticket);
    } else if (data.kind === "verify") {
      send({ kind: "reply", ticket: data.ticket, reply: await verifyPacked(data.packed) });
    } else {
      isInterrupted = data.kind === "interrupt";
      if (data.kind === "request") send({ kind: "answer", answer: await answer(data) });
    }
  } catch (error) {
    // The last line of a Python traceback says what went wrong.
    send({ kind: "failure", message: messageOf(error).trim().split("\n").pop() ?? "" });
  }
};
send({ kind: "started" });
