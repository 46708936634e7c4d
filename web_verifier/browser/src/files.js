// Reading the reader's files, and giving them new ones. Nothing leaves the machine.
import { h } from "./dom.js";
import { number, tamed } from "./words.js";

const MAX_BYTES = 64 * 1024 * 1024;
const MAX_FILES = 10_000;

/** What the reader gave cannot be used. The verifier itself is sound. */
export class UnusableFile extends Error {}

/** A ledger's segments are named in their order. @param {File} one @param {File} other */
const byName = (one, other) => (one.name < other.name ? -1 : 1);

/** @param {File} file @returns {Promise<string>} */
const base64Of = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve((file.size && String(reader.result).split(",").pop()) || "");
    reader.onerror = () => {
      const why = "it may have changed since you chose it";
      reject(new UnusableFile(`“${tamed(file.name)}” could not be read: ${why}`));
    };
    reader.readAsDataURL(file);
  });

/** @param {File[]} files @returns {Promise<import("./messages.js").GivenFile[]>} */
export async function read(files) {
  if (files.length > MAX_FILES) {
    throw new UnusableFile(`the page reads at most ${number(MAX_FILES)} files at once`);
  }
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

/** @param {FileSystemEntry} entry @returns {AsyncGenerator<File>} */
async function* filesUnder(entry) {
  if (entry.isFile) {
    /** @type {File} */
    const file = await new Promise((...settle) =>
      /** @type {FileSystemFileEntry} */ (entry).file(...settle),
    );
    yield new File([file], entry.fullPath.slice(1));
    return;
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  /** @returns {Promise<FileSystemEntry[]>} */
  const next = () => new Promise((...settle) => reader.readEntries(...settle));
  for (let entries = await next(); entries.length; entries = await next()) {
    for (const inner of entries) yield* filesUnder(inner);
  }
}

/** @param {FileSystemHandle} handle @returns {AsyncGenerator<File>} */
async function* filesOf(handle, folder = "") {
  const path = folder + handle.name;
  if (handle instanceof FileSystemFileHandle) yield new File([await handle.getFile()], path);
  if (handle instanceof FileSystemDirectoryHandle) {
    for await (const inner of handle.values()) yield* filesOf(inner, `${path}/`);
  }
}

/**
 * The files of a drop, with those in its folders. Call it before the event has ended.
 * @param {DataTransfer} transfer
 */
export async function dropped({ items, files }) {
  const entries = [...items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  if (!entries.some((entry) => entry.isDirectory)) return [...files];
  // In a page that was opened from disk, Chromium's entries cannot be read, and its handles can.
  const handles = [...items].flatMap((item) => item.getAsFileSystemHandle?.() ?? []);
  const found = [];
  try {
    const walks = handles.length
      ? (await Promise.all(handles)).flatMap((handle) => (handle ? filesOf(handle) : []))
      : entries.map(filesUnder);
    for (const walk of walks) {
      for await (const file of walk) if (found.push(file) > MAX_FILES) return found;
    }
  } catch {
    throw new UnusableFile("the browser would not open that folder; try “Choose a folder”");
  }
  if (!found.length) throw new UnusableFile("there is no file in that folder");
  return found.sort(byName);
}

/** The files of a picker. Those of a folder are named by their paths. @param {File[]} files */
export const chosen = (files) =>
  files[0].webkitRelativePath
    ? files.map((file) => new File([file], file.webkitRelativePath)).sort(byName)
    : files;
