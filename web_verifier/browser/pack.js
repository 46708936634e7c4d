// Usage: node pack.js WHEELS OUTPUT. Run by build_runtime.py.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { buildSync } from "esbuild";
import { loadPyodide } from "pyodide";
import { unexport } from "./unexport.js";

const [wheels, output] = process.argv.slice(2);
mkdirSync(output, { recursive: true });

/** @param {string} entry @param {Record<string, string>} define @param {Record<string, string>} alias */
function bundle(entry, define = {}, alias = {}) {
  const options = { bundle: true, minify: true, target: "es2022", define, alias };
  const external = ["node:*", "ws"];
  const logLevel = "error"; // It would warn of Pyodide's script. Ours has a linter.
  const entryPoints = [`src/${entry}`];
  const built = buildSync({
    ...options,
    entryPoints,
    external,
    logLevel,
    format: "iife",
    write: false,
  });
  return built.outputFiles[0].contents;
}

// Bytecode has to come from the interpreter that will run it.
const env = { PYTHONHASHSEED: "0", PYTHONDONTWRITEBYTECODE: "1", PYTHONNODEBUGRANGES: "1" };
const pyodide = await loadPyodide({ env });
pyodide.mountNodeFS("/wheels", resolve(wheels));
pyodide.mountNodeFS("/source", resolve(".."));
pyodide.runPython(readFileSync("runtime/trim.py", "utf8"));
const [library, core, extension, notices] = pyodide.runPython("pack()").toJs();

pyodide.runPython(readFileSync("runtime/blank.py", "utf8"));
/** @param {string} name */
const stock = (name) => readFileSync(`node_modules/pyodide/pyodide.${name}`);
const blanked = pyodide.globals
  .get("blank_tables")(new Uint8Array(stock("asm.wasm")))
  .toJs();
const { wasm, script } = unexport(
  { wasm: blanked, script: String(stock("asm.mjs")) },
  { wasm: extension, script: String(stock("mjs")) },
);
const alias = { "pyodide/pyodide.asm.mjs": resolve(wheels, "pyodide.asm.mjs") };
writeFileSync(alias["pyodide/pyodide.asm.mjs"], script);

const stdLibURL = resolve(wheels, "library.zip");
writeFileSync(stdLibURL, library);
const trial = await loadPyodide({ env, stdLibURL });
trial.FS.writeFile("/lib/_cbor2.so", extension);
trial.runPython(readFileSync("runtime/rehearse.py", "utf8"));
const learnt = ["imported(SOMETIMES)", "prepared()", `imported(${JSON.stringify(core)})`].map(
  (step) => trial.runPython(step).toJs(),
);
const [python, rest] = pyodide.globals
  .get("split")(...learnt)
  .toJs();

/** @param {Uint8Array} bytes */
const gzip = (bytes) => pyodide.globals.get("compress")(bytes).toJs();

const parts = {
  worker: bundle("worker.js", { "import.meta.url": '"https://runtime.invalid/"' }, alias),
  wasm: new Uint8Array(wasm),
  python,
  rest,
  cbor: extension,
};
/** @type {Record<string, RuntimePart>} */
const manifest = {};
for (const [part, bytes] of Object.entries(parts)) {
  const packed = gzip(bytes);
  const sha256 = createHash("sha256").update(packed).digest("hex");
  manifest[part] = { name: `${part}-${sha256.slice(0, 16)}.bin`, size: packed.length, sha256 };
  writeFileSync(join(output, manifest[part].name), packed);
}
writeFileSync(join(output, "app.js"), bundle("app.js", { RUNTIME: JSON.stringify(manifest) }));
for (const entry of ["browse.js", "lost.js", "moved.js"])
  writeFileSync(join(output, entry), bundle(entry));

const noble = ["post-quantum", "hashes", "curves"].map(
  (name) => `@noble/${name}\n\n${readFileSync(`node_modules/@noble/${name}/LICENSE`, "utf8")}`,
);
const licences = [readFileSync("NOTICE.txt", "utf8"), notices, ...noble];
writeFileSync(join(output, "NOTICE.txt"), licences.join("\n\n"));
