// Pyodide exports some 8,500 symbols, for whatever extension may come, and links every one of them
// as it starts. Only cbor2 is ever loaded, so this drops those that nothing names.

const EXPORT_SECTION = 7;
const [FUNCTION, GLOBAL] = [0, 3];
/** Emscripten declares a variable for each export, and then fills them all. */
const BINDINGS = /var ([\w,]+);function assignWasmExports\(wasmExports\)\{([^}]+)\}/;

/** @param {number} value @returns {number[]} */
const leb128 = (value) => (value < 128 ? [value] : [128 + (value % 128), ...leb128(value >>> 7)]);

/** @param {Uint8Array} wasm @param {(name: string) => boolean} isWanted */
function withExports(wasm, isWanted) {
  let at = 8;
  /** @returns {number} */
  const number = () => (wasm[at++] < 128 ? wasm[at - 1] : wasm[at - 1] - 128 + 128 * number());
  const sized = () => {
    const size = number();
    at += size;
    return wasm.subarray(at - size, at);
  };
  while (wasm[at++] !== EXPORT_SECTION) sized();
  const before = wasm.subarray(0, at);
  number();
  const kept = [];
  for (let left = number(); left; left -= 1) {
    const [start, name, kind] = [at, new TextDecoder().decode(sized()), number()];
    number();
    if (isWanted(name) || ![FUNCTION, GLOBAL].includes(kind)) kept.push(wasm.subarray(start, at));
  }
  const section = Buffer.concat([Uint8Array.from(leb128(kept.length)), ...kept]);
  return Buffer.concat([before, Uint8Array.from(leb128(section.length)), section, wasm.slice(at)]);
}

/** @param {Uint8Array<ArrayBuffer>} wasm */
const importsOf = (wasm) =>
  WebAssembly.Module.imports(new WebAssembly.Module(wasm)).map(({ name }) => name);

/**
 * Pyodide's module and its script, with only the exports that a script or a module names.
 * @param {{ wasm: Uint8Array<ArrayBuffer>, script: string }} pyodide
 * @param {{ wasm: Uint8Array<ArrayBuffer>, script: string }} users An extension, and the loader.
 */
export function unexport({ wasm, script }, users) {
  const [bindings, declared, assigned] = script.match(BINDINGS) ?? [];
  if (!bindings) throw new Error("Pyodide's script no longer binds its exports as it did");
  const words = `${script.replace(bindings, " ")} ${users.script}`.split(/\W+/);
  const names = new Set([...words, ...importsOf(wasm), ...importsOf(users.wasm)]);
  /** A script knows the symbol `x` as `_x` too. @param {string} name */
  const isWanted = (name) => names.has(name) || names.has(`_${name}`);

  const assignments = assigned
    .split(";")
    .filter((one) => isWanted(one.split('wasmExports["')[1].split('"')[0]));
  const used = new Set(assignments.join(";").split(/\W+/));
  const variables = declared.split(",").filter((name) => used.has(name));
  const rebound = `var ${variables};function assignWasmExports(wasmExports){${assignments.join(";")}}`;
  return { wasm: withExports(wasm, isWanted), script: script.split(bindings).join(rebound) };
}
