// Building elements. Strings always become text nodes, so nothing from a log is ever parsed.

/** @typedef {Node | string | number | boolean | null | undefined | Child[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | Listener>} Attributes */
/** @typedef {{ handle(event: Event): unknown }["handle"]} Listener */
/**
 * @template {string} S
 * @typedef {HTMLElementTagNameMap[
 *   (S extends `${infer Tag}.${string}` ? Tag : S) & keyof HTMLElementTagNameMap
 * ]} ElementOf
 */

/** @param {Child} child @returns {(Node | string)[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (typeof child === "number") return [String(child)];
  return child && child !== true ? [child] : [];
}

/** @param {Attributes | Child} value @returns {value is Attributes} */
const isAttributes = (value) => value?.constructor === Object;

/** @template {Element} E @param {E} element @param {(Attributes | Child)[]} content */
function fill(element, content) {
  for (const part of content) {
    if (!isAttributes(part)) for (const node of nodesOf(part)) element.append(node);
    else {
      for (const [name, value] of Object.entries(part)) {
        if (typeof value === "function") element.addEventListener(name.slice(2), value);
        else if (value === true) element.setAttribute(name, "");
        else if (value || value === 0 || value === "") element.setAttribute(name, String(value));
      }
    }
  }
  return element;
}

/**
 * `h("p.note", { attributes }, ...children)`. A false or absent child or attribute is left out.
 * @template {string} S
 * @param {S} selector
 * @param {(Attributes | Child)[]} content
 */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return /** @type {ElementOf<S>} */ (fill(element, content));
}

/** @param {string} tag @param {(Attributes | Child)[]} content */
export const svg = (tag, ...content) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), content);

/**
 * Replace an element's content.
 * @param {Element} parent
 * @param {Child[]} children
 */
export const show = (parent, ...children) => parent.replaceChildren(...nodesOf(children));

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick) => h("button", { type: "button", onclick }, label);

/** Whether a click asks for no new tab or window. @param {MouseEvent} event */
export const isPlainClick = (event) =>
  !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => h("label", h("span", label), control);

/** @param {Child} title @param {Child[]} children */
export const section = (title, ...children) => h("section", h("h2", title), children);

/**
 * A form that is never sent anywhere.
 * @param {string} selector
 * @param {(event: SubmitEvent) => unknown} submitted
 * @param {(Attributes | Child)[]} content
 */
export function form(selector, submitted, ...content) {
  const element = /** @type {HTMLFormElement} */ (h(selector, ...content));
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submitted(event);
  });
  return element;
}

/**
 * A fold whose content is made when it is first opened.
 * @param {Child} summary
 * @param {() => Child} content
 */
export function fold(summary, content) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(h("div", content())), { once: true });
  return details;
}

/** @param {[Child, Child][]} pairs */
export const definitions = (pairs) =>
  h(
    "dl",
    pairs.map(([label, value]) => [h("dt", label), h("dd", value)]),
  );

/** @param {string[]} headings @param {Child[][]} lines */
export function table(headings, lines) {
  const head = headings.map((text) => h("th", { scope: "col" }, text));
  const body = lines.map((cells) => h("tr", ...cells.map((cell) => h("td", cell))));
  return h("table", h("thead", h("tr", head)), h("tbody", body));
}
