// The core's signature port: WebCrypto, and noble for ML-DSA-44.
import { ml_dsa44 } from "@noble/post-quantum/ml-dsa.js";

// In the order of `capsuleverify.ports.Algorithm`. WebCrypto has no ML-DSA-44.
/**
 * @type {({ format: "raw" | "spki", name: string, namedCurve?: string, hash?: string } | null)[]}
 */
const SCHEMES = [
  { format: "raw", name: "Ed25519" },
  { format: "spki", name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" },
  { format: "spki", name: "ECDSA", namedCurve: "P-384", hash: "SHA-384" },
  null,
  { format: "spki", name: "ECDSA", namedCurve: "P-521", hash: "SHA-512" },
];

/** A browser that cannot verify must say so, and not report good signatures as bad. */
export async function requireEd25519() {
  const basePoint = Uint8Array.of(0x58, ...Array(31).fill(0x66));
  await crypto.subtle.importKey("raw", basePoint, "Ed25519", false, ["verify"]).catch(() => {
    throw new Error("this browser cannot check Ed25519 signatures");
  });
}

/**
 * @param {number} algorithm
 * @param {Uint8Array<ArrayBuffer>[]} question
 * @param {Record<string, Promise<CryptoKey>>} imported
 */
async function verifyOne(algorithm, [key, message, signature], imported) {
  const scheme = SCHEMES[algorithm];
  try {
    if (!scheme) return ml_dsa44.verify(signature, message, key);
    const name = String.fromCharCode(algorithm, ...key);
    imported[name] ??= crypto.subtle.importKey(scheme.format, key, scheme, false, ["verify"]);
    return await crypto.subtle.verify(scheme, await imported[name], signature, message);
  } catch (error) {
    if (scheme && !(error instanceof DOMException && error.name === "DataError")) throw error;
    return false;
  }
}

/**
 * Each question is an algorithm, three 32-bit lengths, and then key, message and signature.
 * @param {Uint8Array<ArrayBuffer>} bytes
 */
export async function verifyPacked(bytes) {
  const view = new DataView(bytes.buffer, bytes.byteOffset);
  const imported = Object.create(null);
  const answers = [];
  for (let at = 0; at < bytes.length; ) {
    const algorithm = bytes[at];
    const lengths = [1, 5, 9].map((offset) => view.getUint32(at + offset));
    at += 13;
    const parts = lengths.map((length) => {
      at += length;
      return bytes.subarray(at - length, at);
    });
    answers.push(verifyOne(algorithm, parts, imported));
  }
  return Uint8Array.from(await Promise.all(answers), Number);
}
