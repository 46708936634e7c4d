// Usage: node pack.js WHEELS OUTPUT. Run by build_runtime.py.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { buildSync, transformSync } from "esbuild";
import { loadPyodide, version } from "pyodide";

const [wheels, output] = process.argv.slice(2);
mkdirSync(output, { recursive: true });

/** @param {string} entry @param {Record<string, string>} define */
function bundle(entry, define = {}) {
  const options = { bundle: true, minify: true, target: "es2022", define };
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

/** @param {Uint8Array} bytes */
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

// Bytecode has to come from the interpreter that will run it.
const env = { PYTHONHASHSEED: "0", PYTHONDONTWRITEBYTECODE: "1", PYTHONNODEBUGRANGES: "1" };
const builder = await loadPyodide({ env });
builder.mountNodeFS("/wheels", resolve(wheels));
builder.mountNodeFS("/source", resolve(".."));
builder.runPython(readFileSync("runtime/trim.py", "utf8"));
const trim = builder.pyimport("__main__");

// A second Python imports the verifier and nothing else, so what it has loaded is what to ship.
const stdLibURL = resolve(wheels, "library.zip");
writeFileSync(stdLibURL, trim.whole_library().toJs());
const trial = await loadPyodide({ env, stdLibURL });
for (const name of trim.roots()) trial.pyimport(name);
const imported = trial.runPython(`import sys
[module.__spec__.origin or "" for module in sys.modules.values() if getattr(module, "__spec__", 0)]`);

const parts = {
  worker: bundle("worker.js", { "import.meta.url": '"https://runtime.invalid/"' }),
  wasm: new Uint8Array(readFileSync("node_modules/pyodide/pyodide.asm.wasm")),
  python: trim.trimmed_library(imported.toJs()).toJs(),
};
/** @type {Record<string, RuntimePart>} */
const manifest = {};
for (const [part, bytes] of Object.entries(parts)) {
  const packed = trim.compress(bytes).toJs();
  const hash = sha256(packed);
  manifest[part] = { name: `${part}-${hash.slice(0, 16)}.bin`, size: packed.length, sha256: hash };
  writeFileSync(join(output, manifest[part].name), packed);
}
const css = readFileSync("../../site_templates/site.css", "utf8");
const styles = transformSync(css, { loader: "css", minifyWhitespace: true }).code;
const defined = { RUNTIME: JSON.stringify(manifest), STYLES: JSON.stringify(styles) };
writeFileSync(join(output, "app.js"), bundle("app.js", defined));
for (const entry of ["browse.js", "lost.js", "moved.js"])
  writeFileSync(join(output, entry), bundle(entry));

const noble = ["post-quantum", "hashes", "curves"].map(
  (name) => `@noble/${name}\n\n${readFileSync(`node_modules/@noble/${name}/LICENSE`, "utf8")}`,
);
const notice = readFileSync("NOTICE.txt", "utf8")
  .replaceAll("{version}", version)
  .replaceAll("{sha256}", sha256(parts.wasm))
  .replaceAll("{name}", manifest.wasm.name);
writeFileSync(join(output, "NOTICE.txt"), [notice, trim.licences(), ...noble].join("\n\n"));
