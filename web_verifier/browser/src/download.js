// The core's fetch port. Its size cap and time-out are those of the command line.

/** @import { Download } from "./messages.js" */

export const TIMEOUT_MS = 20_000;
const BYTES_PER_EXTRA_MS = 100;
export const TOO_SLOW = "took too long to arrive";
export const TOO_LARGE = "is larger than such a file can be";

/**
 * Read a body, telling `onBytes` the running total. It may throw to stop the download.
 * @param {Response} response
 * @param {(size: number) => void} onBytes
 */
export async function readBody(response, onBytes) {
  const chunks = [];
  let size = 0;
  for (const reader = response.body?.getReader(); reader; ) {
    const { done, value } = await reader.read();
    if (done) break;
    chunks.push(value);
    size += value.length;
    onBytes(size);
  }
  const body = new Uint8Array(size);
  let at = 0;
  for (const chunk of chunks) {
    body.set(chunk, at);
    at += chunk.length;
  }
  return body;
}

/**
 * The body, or the trouble in words that follow the URL.
 * @param {string} url
 * @param {number} limit
 * @param {AbortSignal} interrupted
 * @returns {Promise<Download>}
 */
export async function download(url, limit, interrupted) {
  const control = new AbortController();
  const start = Date.now();
  let trouble = "could not be fetched: the host is unreachable, or sends no CORS header";
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  /** @param {string} why */
  const giveUp = (why) => {
    trouble = why;
    control.abort();
  };
  /** @param {number} bytes */
  const allow = (bytes) => {
    clearTimeout(timer);
    const left = start + TIMEOUT_MS + bytes / BYTES_PER_EXTRA_MS - Date.now();
    timer = setTimeout(() => giveUp(TOO_SLOW), left);
  };
  const interrupt = () => giveUp("was not read, because you stopped");
  interrupted.addEventListener("abort", interrupt);
  if (interrupted.aborted) interrupt();
  try {
    allow(0);
    // Always revalidated: a cached error or an old index must not decide a verdict.
    /** @type {RequestInit} */
    const options = { cache: "no-cache", credentials: "omit", referrerPolicy: "no-referrer" };
    const response = await fetch(url, { ...options, signal: control.signal });
    if (response.status !== 200) {
      const missing = [403, 404, 410].includes(response.status);
      return {
        trouble: `is not available: the host answered ${response.status}`,
        missing,
        tooLarge: false,
      };
    }
    const body = await readBody(response, (bytes) => {
      if (bytes > limit) giveUp(TOO_LARGE);
      control.signal.throwIfAborted();
      allow(bytes);
    });
    return { trouble: "", body };
  } catch {
    return { trouble, missing: false, tooLarge: trouble === TOO_LARGE };
  } finally {
    clearTimeout(timer);
    interrupted.removeEventListener("abort", interrupt);
    control.abort();
  }
}
