// The styles under a verdict. A stylesheet can add words and hide them, so this script brings its
// own, and takes from the site's only a few colours that leave every word readable.

const GROUNDS = ["--paper", "--card"];
const INKS = ["--ink", "--soft", "--link", "--good", "--bad", "--wary", "--wait"];
const THEMED = [...GROUNDS, "--link"];
/** WCAG's level AA, for body text. */
const LEAST_CONTRAST = 4.5;

/** @param {string} name @returns {string} Six hex digits after a `#`, or nothing. */
function colourOf(name) {
  const value = getComputedStyle(document.documentElement).getPropertyValue(name).trim();
  if (/^#[0-9a-f]{3}$/i.test(value)) return value.replace(/\w/g, "$&$&");
  return /^#[0-9a-f]{6}$/i.test(value) ? value : "";
}

/** Relative luminance, as WCAG defines it. @param {string} colour */
function luminance(colour) {
  const [red, green, blue] = [1, 3, 5]
    .map((at) => Number.parseInt(colour.slice(at, at + 2), 16) / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

/** @param {string} one @param {string} other */
function contrast(one, other) {
  const [darker, lighter] = [luminance(one), luminance(other)].sort((a, b) => a - b);
  return (lighter + 0.05) / (darker + 0.05);
}

/** Put our styles in place of the host's. */
export function takeOverStyles() {
  const themed = THEMED.map((name) => [name, colourOf(name)]).filter(([, colour]) => colour);
  for (const hosts of document.styleSheets) hosts.disabled = true;
  document.documentElement.removeAttribute("style");
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(STYLES);
  document.adoptedStyleSheets = [sheet];

  const ours = [...GROUNDS, ...INKS].map((name) => [name, colourOf(name)]);
  const colours = Object.fromEntries([...ours, ...themed]);
  const isReadable = INKS.every((ink) =>
    GROUNDS.every((ground) => contrast(colours[ink], colours[ground]) >= LEAST_CONTRAST),
  );
  if (!isReadable) return;
  // They were checked against this scheme's other colours only.
  const scheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const values = themed.map((pair) => pair.join(":")).join(";");
  const rule = `@media screen and (prefers-color-scheme: ${scheme}) { :root { ${values} } }`;
  sheet.insertRule(rule, sheet.cssRules.length);
}
