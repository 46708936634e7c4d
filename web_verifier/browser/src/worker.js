// The worker: starts Pyodide from bytes that the page has already checked, then relays questions.
import "./classic-worker.js";
import { loadPyodide } from "pyodide";
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { download } from "./download.js";
import { inflate } from "./inflate.js";
import { requireEd25519, verifyPacked } from "./signatures.js";

const HOME = "https://runtime.invalid/";

async function start({ wasm, python, cbor }) {
  await requireEd25519();
  const files = { "pyodide.asm.wasm": wasm, "python_stdlib.zip": python };
  const network = self.fetch;
  self.fetch = async (url) => inflate(files[String(url).slice(HOME.length)], "application/wasm");

  // Pyodide only logs a failure to compile, and then waits for ever.
  const instantiate = WebAssembly.instantiateStreaming;
  const refused = new Promise((_, reject) => {
    WebAssembly.instantiateStreaming = (...given) => instantiate(...given).catch(reject);
  });
  const lockFileContents = { info: { abi_version: "2026_0" }, packages: {} };
  const loading = loadPyodide({ indexURL: HOME, createPyodideModule, lockFileContents });
  const pyodide = await Promise.race([refused, loading]);
  self.fetch = network;

  pyodide.FS.writeFile("/lib/_cbor2.so", new Uint8Array(await inflate(cbor).arrayBuffer()));
  const host = {
    download,
    verify: (packed) => verifyPacked(packed.toJs()),
    progress: (task, done, total) => postMessage({ progress: { task, done, total } }),
  };
  return { pyodide, host, bridge: pyodide.pyimport("bridge") };
}

self.onmessage = async ({ data }) => {
  try {
    self.runtime ??= start(data.parts);
    const { bridge, host } = await self.runtime;
    if (data.request) postMessage({ answer: JSON.parse(await bridge.ask(data.request, host)) });
  } catch (error) {
    postMessage({ failure: String(error?.message ?? error).trim().split("\n").pop() });
  }
};
