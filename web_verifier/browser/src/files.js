// Reading the reader's files, and giving them new ones. Nothing leaves the machine.
import { h } from "./dom.js";
import { tamed } from "./words.js";

const MAX_BYTES = 64 * 1024 * 1024;

/** What the reader gave cannot be used. The verifier itself is sound. */
export class UnusableFile extends Error {}

/** @param {File} file @returns {Promise<string>} */
const base64Of = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve((file.size && String(reader.result).split(",").pop()) || "");
    reader.onerror = () => {
      const why = "it is a folder, or has changed since you chose it";
      reject(new UnusableFile(`“${tamed(file.name)}” could not be read: ${why}`));
    };
    reader.readAsDataURL(file);
  });

/** @param {File[]} files @returns {Promise<import("./messages.js").GivenFile[]>} */
export async function read(files) {
  if (files.reduce((sum, file) => sum + file.size, 0) > MAX_BYTES) {
    throw new UnusableFile("the page reads at most 64 MiB at once; the command line reads more");
  }
  return Promise.all(files.map(async (file) => ({ name: file.name, data: await base64Of(file) })));
}

/** @param {string} name @param {string} text */
export function save(name, text, type = "application/json") {
  const href = URL.createObjectURL(new Blob([text], { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
