// The site's addresses, and the values that they carry after the `#`.

const script = document.currentScript;
const scriptUrl = script instanceof HTMLScriptElement ? script.src : "";

/** The root of the site that served this script. The offline verifier has none. */
export const SITE = scriptUrl && new URL("..", scriptUrl).href;
export const isOffline = !SITE;

const PERMALINK = /^(https?:[^#?]*\/)c\/[0-9a-f]{2}\/([0-9a-f]{64})(?:\.html)?(?:[#?]|$)/;
const VERIFIER = /^(https?:[^#?]*\/)(verify|explore)(?:\/(?:index(?:\.html)?)?)?(?:[#?]|$)/;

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

/** The page that wants a badge in place of the permalink, if any does. */
export const badgeFor = () => valueIn("badge");

export const isExplore = () =>
  isOffline ? valueIn("explore") === "1" : location.href.match(VERIFIER)?.[2] === "explore";

/**
 * Whether this script can show a page without loading it.
 * @param {string} url
 */
export const isOwnPage = (url) => (url.match(VERIFIER) ?? url.match(PERMALINK))?.[1] === SITE;

/** The log that this page is about. */
export const logInAddress = () => (isPermalink() ? SITE : valueIn("log") || SITE);

/**
 * What a link to a record names, if it is a permalink or leads to a verifier.
 * @param {string} url
 */
export function recordAt(url) {
  const [, site = url.match(VERIFIER)?.[1], id] = url.match(PERMALINK) ?? [];
  const [log, target] = id ? [site, id] : [valueIn("log", url) || site, valueIn("id", url)];
  if (!log || !target) return null;
  return { log, id: target, trust: trustIn(url).length ? trustIn(url) : trustFor(log) };
}

/** The whole id of the capsule that the address names, if that is in this site's log. */
export function ownRecord() {
  const record = recordAt(location.href);
  return record?.log === SITE && /^[0-9a-f]{64}$/.test(record.id) ? record.id : undefined;
}

/** @param {string} id */
export const permalink = (id) => withTrust(`${SITE}c/${id.slice(0, 2)}/${id}.html`);

/**
 * A site's own log goes without saying.
 * @param {"verify" | "explore"} page
 * @returns {(values: Record<string, string | undefined>, trust?: string[]) => string}
 */
const addressOf =
  (page) =>
  ({ log, ...values }, trust = trustIn()) => {
    if (!isOffline)
      return `${SITE}${page}/index.html${fragment({ log: log === SITE ? "" : log, ...values }, trust)}`;
    return fragment({ explore: page === "explore" ? "1" : "", log, ...values }, trust) || "#";
  };

export const verifierAt = addressOf("verify");
export const exploreAt = addressOf("explore");

/**
 * Where to check a capsule of a log.
 * @param {string} log
 * @param {string} id
 */
export const linkToRecord = (log, id) => (isPermalink() ? permalink(id) : verifierAt({ log, id }));

/**
 * The link's key was for the link's log, and does not follow to another.
 * @param {string} log
 */
export const trustFor = (log) =>
  !log || !logInAddress() || log === logInAddress() ? trustIn() : [];

/**
 * Go to an address of this page. A repeat makes no new step for Back.
 * @param {string} address
 * @param {object | null} state
 */
export function go(address, state = null) {
  if (new URL(address, location.href).href !== location.href) history.pushState(state, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}
