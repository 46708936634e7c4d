// What the build defines, and what the compiler's own library does not know yet.

/** One compressed file of the runtime. */
interface RuntimePart {
  name: string;
  size: number;
  sha256: string;
}

/** Set by `pack.js`, which pins each part by its hash. */
declare const RUNTIME: Record<"worker" | "wasm" | "python", RuntimePart>;

/** `site.css`, as the build found it. */
declare const STYLES: string;

interface DataTransferItem {
  getAsFileSystemHandle?(): Promise<FileSystemHandle | null>;
}

interface Uint8ArrayConstructor {
  fromBase64?(text: string): Uint8Array<ArrayBuffer>;
}

declare module "pyodide/pyodide.asm.mjs" {
  const createPyodideModule: import("pyodide").PyodideConfig["createPyodideModule"];
  export default createPyodideModule;
}
