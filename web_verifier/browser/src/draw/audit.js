// Results about many capsules: an audit, or files that the reader supplied.
import { h, section, table } from "../dom.js";
import { logName, number } from "../words.js";

/** @import { Audited, Listed, Report, Supplied } from "../report.js" */
/** @import { LinkTo } from "./result.js" */

const COUNTS = {
  entries: "entries",
  capsules: "records",
  open: "open",
  withheld: "withheld",
  unsigned: "unsigned",
  further_entries: "further signatures",
  duplicates: "duplicates",
  not_understood: "not understood",
};
const MAX_ROWS = 200;

/** @param {Report & Audited} report @param {LinkTo} linkTo */
export function auditSummary(report, linkTo) {
  /** @param {string} title @param {Listed[]} items @param {number} total */
  const list = (title, items, total) =>
    items.length > 0 && [
      h(
        "h2",
        items.length < total ? `${title} (${number(items.length)} of ${number(total)})` : title,
      ),
      h(
        "ul.entries",
        items.map(({ capsule_id: id, entry }) => h("li", linkTo(id, `Entry ${number(entry)}`))),
      ),
    ];
  const figures = Object.entries(COUNTS).filter(([name], rank) => rank < 4 || report.counts[name]);
  const verdicts = Object.entries(report.verdict_classes).map(([name, count]) => [
    name,
    number(count),
  ]);
  return h(
    "article",
    h("h1", "Audit of ", report.log && logName(report.log)),
    h(
      "ul.figures",
      figures.map(([name, label]) =>
        h("li", h("strong", number(report.counts[name])), ` ${label}`),
      ),
    ),
    verdicts.length > 0 && table(["Verdict", "Records"], verdicts),
    list("Open items", report.open_items, report.counts.open),
    list("Withheld", report.withheld, report.counts.withheld),
  );
}

/** @param {Supplied[]} capsules */
export function suppliedCapsules(capsules) {
  const faultsFirst = capsules.toSorted((a, b) => Number(a.ok) - Number(b.ok)).slice(0, MAX_ROWS);
  /** @param {Supplied} capsule */
  const line = ({ where, ok, findings }) => [
    where,
    ok
      ? "Well formed"
      : findings
          .filter((found) => found.severity === "error")
          .map((found) => found.detail)
          .join("; "),
  ];
  return section(
    "The records in your files",
    table(["Where", "Result"], faultsFirst.map(line)),
    capsules.length > MAX_ROWS &&
      h("p.small", `The first ${MAX_ROWS} of ${number(capsules.length)}, faults first.`),
  );
}
