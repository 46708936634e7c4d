// The worker: starts Pyodide from bytes that the page has already checked, then relays questions.
import "./classic-worker.js";
import { loadPyodide } from "pyodide";
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { download } from "./download.js";
import { requireEd25519, verifyPacked } from "./signatures.js";

const HOME = "https://runtime.invalid/";

async function start([wasm, python, cbor]) {
  await requireEd25519();
  // Pyodide's loader is answered from memory. It asks for the library and for the module.
  const network = self.fetch;
  self.fetch = async (url) => new Response(String(url).endsWith(".zip") ? python : null);
  // It only logs a failure to instantiate, and then waits for ever.
  const refused = new Promise((_, reject) => {
    WebAssembly.instantiateStreaming = (_response, imports) =>
      WebAssembly.instantiate(wasm, imports).then((instance) => ({ instance, module: wasm }), reject);
  });
  const lockFileContents = { info: { abi_version: "2026_0" }, packages: {} };
  const loading = loadPyodide({ indexURL: HOME, createPyodideModule, lockFileContents });
  const pyodide = await Promise.race([refused, loading]);
  self.fetch = network;

  pyodide.FS.writeFile("/lib/_cbor2.so", new Uint8Array(cbor));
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
