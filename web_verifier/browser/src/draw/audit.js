// Results about many capsules: an audit, or files that the reader supplied.
import { h, logName, number, section } from "../dom.js";
import { table } from "./card.js";

const COUNTS = {
  entries: "entries",
  capsules: "capsules",
  open: "open",
  withheld: "withheld",
  unsigned: "unsigned",
  further_entries: "further signatures",
  duplicates: "duplicates",
  not_understood: "not understood",
};
const MAX_ROWS = 200;

export function auditSummary(report, linkTo) {
  const list = (title, items, total) =>
    items.length > 0 && [
      h("h2", items.length < total ? `${title} (${number(items.length)} of ${number(total)})` : title),
      h("ul.entries", items.map(({ capsule_id: id, entry }) => h("li", h("a", { href: linkTo(id) }, `Entry ${number(entry)}`)))),
    ];
  const figures = Object.entries(COUNTS).filter(([name], rank) => rank < 4 || report.counts[name]);
  const verdicts = Object.entries(report.verdict_classes).map(([name, count]) => [name, number(count)]);
  return h(
    "article",
    h("h1", `Audit of ${logName(report)}`),
    h("ul.figures", figures.map(([name, label]) => h("li", h("strong", number(report.counts[name])), ` ${label}`))),
    verdicts.length > 0 && table(["Verdict", "Capsules"], verdicts),
    list("Open items", report.open_items, report.counts.open),
    list("Withheld", report.withheld, report.counts.withheld),
  );
}

export function suppliedCapsules(capsules) {
  const faultsFirst = capsules.toSorted((a, b) => a.ok - b.ok).slice(0, MAX_ROWS);
  const line = ({ where, ok, findings }) => [
    where,
    ok ? "Well formed" : findings.filter((found) => found.severity === "error").map((found) => found.detail).join("; "),
  ];
  return section(
    "The capsules that you supplied",
    table(["Where", "Result"], faultsFirst.map(line)),
    capsules.length > MAX_ROWS && h("p.small", `The first ${MAX_ROWS} of ${number(capsules.length)}, faults first.`),
  );
}
