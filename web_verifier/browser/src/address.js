// The site's addresses, and the values that they carry after the `#`.

const script = document.currentScript;
const scriptUrl = script instanceof HTMLScriptElement ? script.src : "";

/** The root of the site that served this script. The offline verifier has none. */
export const SITE = scriptUrl && new URL("..", scriptUrl).href;
export const isOffline = !SITE;

const PERMALINK = /^(https?:[^#?]*\/)c\/[0-9a-f]{2}\/([0-9a-f]{64})(?:\.html)?(?:[#?]|$)/;
const VERIFIER = /^(https?:[^#?]*\/)verify(?:\/(?:index(?:\.html)?)?)?(?:[#?]|$)/;

/** @param {string} url */
const partsOf = (url) => (url.split("#")[1] ?? "").split("&");

/**
 * One value of a fragment. A `+` stays a `+`, as it must in a key.
 * @param {string} name
 */
export function valueIn(name, url = location.href) {
  const part = partsOf(url).find((pair) => pair.startsWith(`${name}=`));
  return new URLSearchParams(part?.replaceAll("+", "%2B")).get(name) ?? "";
}

/** The key or policy that the reader arrived with follows them from page to page. */
export const trustIn = (url = location.href) =>
  partsOf(url).filter((part) => /^(key|policy)=./.test(part));

/** @param {Record<string, string | undefined>} values Those that are empty are left out. */
export function fragment(values, trust = trustIn()) {
  const named = Object.entries(values).filter(([, value]) => value);
  const parts = [...named.map(([name, v = ""]) => `${name}=${encodeURIComponent(v)}`), ...trust];
  return parts.length ? `#${parts.join("&")}` : "";
}

/** @param {string} href */
export function withTrust(href) {
  const trust = trustIn().join("&");
  return trust ? `${href}${href.includes("#") ? "&" : "#"}${trust}` : href;
}

/** Pass the reader's key on through the links of a page that the host wrote. */
export function carryTrust() {
  for (const link of document.querySelectorAll("a[href]:not([download])")) {
    const href = link.getAttribute("href") ?? "";
    if (/^[^:]*\.html(#|$)/.test(href) && !trustIn(href).length) {
      link.setAttribute("href", withTrust(href));
    }
  }
}

export const isPermalink = () => PERMALINK.test(location.href);

/**
 * What a link to a record names, if it is a permalink or leads to a verifier.
 * @param {string} url
 */
export function recordAt(url) {
  const [, site, id] = url.match(PERMALINK) ?? url.match(VERIFIER) ?? [];
  if (id) return { log: site, id, trust: trustIn(url) };
  const named = { log: valueIn("log", url) || site, id: valueIn("id", url), trust: trustIn(url) };
  return named.log && named.id ? named : null;
}

/** @param {string} id */
export const permalink = (id) => withTrust(`${SITE}c/${id.slice(0, 2)}/${id}.html`);

/**
 * The verifier's page, asking about these values.
 * @param {Record<string, string | undefined>} values
 */
export const verifierAt = (values, trust = trustIn()) =>
  isOffline ? fragment(values, trust) || "#" : `${SITE}verify/index.html${fragment(values, trust)}`;

/**
 * Where to check a capsule of a log.
 * @param {string} log
 * @param {string} id
 */
export const linkToRecord = (log, id) => (isPermalink() ? permalink(id) : verifierAt({ log, id }));
