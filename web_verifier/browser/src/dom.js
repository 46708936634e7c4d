// Building elements. Strings always become text nodes, so nothing from a log is ever parsed.
function fill(element, [attributes, ...children]) {
  if (attributes?.constructor !== Object) children.unshift(attributes);
  else {
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** `h("p.note", {attributes}, ...children)`; the attributes are optional. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, rest);
}

export const svg = (tag, ...rest) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), rest);

export const show = (parent, ...children) => parent.replaceChildren(...h("div", children).childNodes);
export const button = (label, onclick) => h("button", { type: "button", onclick }, label);
export const field = (label, control) => h("label", h("span", label), control);
export const section = (title, ...children) => h("section", h("h2", title), children);
export const number = (value) => value.toLocaleString("en");
export const counted = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

/** Anyone can name a log, so its name is cut short and shown in ASCII. */
export const logName = ({ log }) => [...log.origin].slice(0, 100).join("").replace(/[^!-~]/gu, encodeURIComponent);

export function utc(seconds) {
  const time = new Date(seconds * 1000);
  return isNaN(time) ? "an impossible time" : `${time.toISOString().slice(0, 16).replace("T", " ")} UTC`;
}

/** A fold whose content is made when it is first opened. */
export function fold(summary, content) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(h("div", content())), { once: true });
  return details;
}

export function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const MAX_FILE_BYTES = 64 * 1024 * 1024;

export const base64Of = (blob) =>
  new Promise((resolve, reject) => {
    if (blob.size > MAX_FILE_BYTES) throw new Error("a file may be at most 64 MiB here");
    const reader = new FileReader();
    reader.onload = () => resolve(blob.size ? reader.result.split(",").pop() : "");
    reader.onerror = () => reject(new Error("a file could not be read"));
    reader.readAsDataURL(blob);
  });
