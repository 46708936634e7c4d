// What queries have verified, in IndexedDB by the log's address. Losing it costs only time.
import { isFramed } from "../memory.js";

const [DATABASE, STORE] = ["capsulelog", "verified"];

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
const resultOf = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/**
 * @template T
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest<T>} use
 */
async function withStore(mode, use) {
  if (isFramed) throw new Error("a frame keeps nothing");
  const opening = indexedDB.open(DATABASE, 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
  const database = await resultOf(opening);
  try {
    const transaction = database.transaction(STORE, mode);
    const request = use(transaction.objectStore(STORE));
    // A full disk shows only as the transaction ends.
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    return request.result;
  } finally {
    database.close();
  }
}

/** @param {string} log */
export async function recallKept(log) {
  const kept = await withStore("readonly", (store) => store.get(log)).catch(() => "");
  return typeof kept === "string" ? kept : "";
}

/**
 * Resolves to whether it was stored.
 * @param {string} log
 * @param {string} kept
 */
export const keep = (log, kept) =>
  withStore("readwrite", (store) => store.put(kept, log)).then(
    () => true,
    () => false,
  );
