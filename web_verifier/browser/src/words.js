// Numbers, times and names, as the page spells them.
/** @import { SignedLog } from "./report.js" */

/**
 * `toLocaleString` would hold up a verdict while it loads its tables.
 * @param {number} whole
 */
export const number = (whole) => String(whole).replace(/\B(?=(\d{3})+$)/g, ",");

/** @param {number} n @param {string} one */
export const counted = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

/**
 * A file's name at its start stays as it is.
 * @param {string} text
 */
export const sentence = (text) =>
  `${text.replace(/^[a-z](?=[a-z]*[ ,;])/, (letter) => letter.toUpperCase())}${/[.?]$/.test(text) ? "" : "."}`;

/**
 * Anyone can name a log, so its name is cut short and shown in ASCII.
 * @param {Pick<SignedLog, "origin">} log
 */
export const logName = ({ origin }) =>
  [...origin]
    .slice(0, 100)
    .join("")
    .replace(/[^!-~]/gu, encodeURIComponent);

/**
 * Text that has not been through the core, such as a file's name.
 * @param {string} text
 */
export function tamed(text) {
  const characters = [...text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, "\ufffd")];
  return characters.slice(0, 80).join("") + (characters.length > 80 ? "…" : "");
}

/** @param {number} seconds */
export function utc(seconds) {
  const time = new Date(seconds * 1000);
  if (Number.isNaN(time.getTime())) return "an impossible time";
  return `${time.toISOString().slice(0, 16).replace("T", " ")} UTC`;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
