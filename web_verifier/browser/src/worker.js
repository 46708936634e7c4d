// The worker: starts Pyodide from bytes that the page has already checked, then relays questions.
// Further copies, the helpers, start the same Python and only run tasks of its scans (`pool.js`).
import "./classic-worker.js";
import { loadPyodide } from "pyodide";
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { requireEd25519, verifyPacked } from "./signatures.js";
import { messageOf } from "./words.js";

/** @import { Download, FromWorker, RuntimeParts, Task, ToWorker, Wanted } from "./messages.js" */

const HOME = "https://runtime.invalid/";

let isInterrupted = false;
let tickets = 0;
/** @type {Map<number, (reply: any) => void>} */
const awaited = new Map();

/** @param {FromWorker} message @param {Transferable[]} transfer */
const send = (message, transfer = []) => postMessage(message, { transfer });

/** @param {Omit<Wanted, "ticket"> | Omit<Task, "ticket">} errand */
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
    /** @param {import("pyodide/ffi").PyBuffer} packed */
    verify: (packed) => verifyPacked(packed.toJs()),
    /** @param {Task["task"]} task */
    share: (task) => askPage({ kind: "task", task }),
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
async function answer({ request, parts, sharing }) {
  scope.runtime ??= start(parts);
  const { bridge, host } = await scope.runtime;
  return JSON.parse(await bridge.ask(JSON.stringify(request), host, sharing));
}

/** @param {Task} task */
async function run({ ticket, task }) {
  const { bridge, host } = await /** @type {ReturnType<typeof start>} */ (scope.runtime);
  const reply = await bridge.run_task(task, host);
  send({ kind: "reply", ticket, reply }, [reply.buffer]);
}

self.onmessage = async (/** @type {MessageEvent<ToWorker>} */ { data }) => {
  try {
    if (data.kind === "reply") {
      awaited.get(data.ticket)?.(data.reply);
      awaited.delete(data.ticket);
    } else if (data.kind === "help") {
      scope.runtime = start(data.parts);
      await scope.runtime;
      send({ kind: "ready" });
    } else if (data.kind === "task") {
      await run(data);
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
