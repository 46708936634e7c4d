// The raw values behind a trail's digests. They are a stranger's text, and may be of any size.
import { definitions, fold, h } from "../dom.js";
import { counted, number } from "../words.js";

/** @import { Child } from "../dom.js" */
/** @import { Value } from "../trails.js" */

const VALUES_UNFOLDED = 4;
const FIELDS_UNFOLDED = 10;
const CHARACTERS_UNFOLDED = 160;

/** @param {string} text @returns {Child} */
function shortened(text) {
  const characters = [...text];
  if (characters.length <= CHARACTERS_UNFOLDED) return text;
  const start = `${characters.slice(0, CHARACTERS_UNFOLDED).join("")}…`;
  return h("details.long", h("summary", start), text);
}

/** @param {Value["fields"]} fields */
const list = (fields) =>
  definitions(fields.map(([label, text]) => [shortened(label || "Value"), shortened(text)]));

/** @param {Value} value */
function drawValue({ title, fields, notes, entries }) {
  const rest = fields.slice(FIELDS_UNFOLDED);
  const [last, ...others] = entries.map(number).reverse();
  const where = others.length
    ? `entries ${others.reverse().join(", ")} and ${last}`
    : `entry ${last}`;
  return h(
    "section.value",
    h("h2", title),
    list(fields.slice(0, FIELDS_UNFOLDED)),
    rest.length > 0 && fold(`Show ${counted(rest.length, "more field")}`, () => list(rest)),
    notes.map((note) => h("p.note", note)),
    h("p.small", `Checked against its digest in ${where}.`),
  );
}

/** @param {Value[]} values */
export function drawValues(values) {
  const rest = values.slice(VALUES_UNFOLDED);
  return [
    values.slice(0, VALUES_UNFOLDED).map(drawValue),
    rest.length > 0 &&
      fold(`Show ${counted(rest.length, "more value")}`, () => rest.map(drawValue)),
  ];
}
