import { SITE } from "../address.js";

/**
 * A file of this site, or null if the host says that there is none.
 * @param {string} path
 */
export async function read(path) {
  const response = await fetch(SITE + path, { cache: "no-cache" });
  if (response.ok) return response.text();
  // A bucket answers 403 for a file that it does not have.
  if ([403, 404].includes(response.status)) return null;
  throw new Error(`the host answered ${response.status}`);
}
