// Whatever else the core has to say, drawn without knowing its kind. See `present/panels.py`.
import { definitions, fold, h, section, table } from "../dom.js";

/** @import { Child } from "../dom.js" */
/** @import { Cell, Panel } from "../messages.js" */
/** @import { LinkTo } from "./result.js" */

/** @param {Panel} panel @param {LinkTo} linkTo @returns {Child} */
function content({ text, cautions, rows, table: grid, parts }, linkTo) {
  /** @param {Cell} value */
  const cell = (value) =>
    typeof value === "string" ? value : linkTo(value.capsule_id, value.text);
  return [
    text.map((words) => h("p", words)),
    cautions.map((words) => h("p.caution", words)),
    rows.length > 0 && definitions(rows.map(([label, value]) => [label, cell(value)])),
    grid &&
      table(
        grid.headings,
        grid.lines.map((line) => line.map(cell)),
      ),
    parts.map((part) => fold(part.title, () => content(part, linkTo))),
  ];
}

/** @param {Panel} one @param {LinkTo} linkTo */
export const panel = (one, linkTo) => section(one.title, h("div.panel", content(one, linkTo)));
