// Laying out an answer: what happened, then the checks and proofs, with the tools beside them.
import { go, linkToRecord } from "../address.js";
import { h, isPlainClick, section, show } from "../dom.js";
import { showing } from "../shown.js";
import { auditSummary, suppliedCapsules } from "./audit.js";
import { capsule } from "./card.js";
import { chain } from "./chain.js";
import { panel } from "./panel.js";
import { proofPicture } from "./path.js";
import { tools } from "./tools.js";
import { trailLead, trailSteps } from "./trail.js";
import { drawValues } from "./values.js";
import { vouchers } from "./vouchers.js";

/** @import { Child } from "../dom.js" */
/** @import { Answer } from "../messages.js" */
/** @import { Page } from "../page.js" */
/** @import { Audited, Check, Placed, Report } from "../report.js" */

/** @typedef {(id: string, label: Child) => Child} LinkTo The label, as a link if there is a log. */

const STATUS = { passed: "Passed", failed: "Failed", not_checked: "Not checked" };

/** @param {Report} report @returns {report is Report & Placed} */
const isPlaced = (report) => Boolean(report.path);

/** @param {Report} report @returns {report is Report & Audited} */
const isAudit = (report) => Boolean(report.verdict_classes);

/** @param {Check[]} list */
export function checks(list) {
  const items = list.map(({ name, status, title, detail }) => {
    const line = [h("b", { class: status }, STATUS[status]), h("span", title)];
    const open = status === "failed";
    const body = detail
      ? h("details", { open }, h("summary", line), h("p", detail))
      : h("div", line);
    return h("li", { "data-check": name, "data-status": status }, body);
  });
  const passed = list.filter(({ status }) => status === "passed").length;
  const count =
    passed === list.length ? `All ${passed} passed` : `${passed} of ${list.length} passed`;
  const open = list.some(({ status }) => status === "failed");
  const all = h("details.printed", { open }, h("summary", count), h("ul.checks", items));
  return section("Checks", all);
}

/** @param {string[]} list */
export const warnings = (list) =>
  list.length > 0 &&
  h("ul.warnings", { "aria-label": "Warnings" }, ...list.map((text) => h("li", text)));

/** @param {Answer} answer @param {string} id */
const noText = ({ not_shown: [heading, why] = ["", ""] }, id) => [
  h("h1", heading),
  h("p", why),
  h("p.id", id),
];

/**
 * A step to another member of the trail takes along what the reader was sent, but not in its address.
 * @param {Answer} answer
 * @returns {LinkTo}
 */
const linksOf =
  ({ log, carried }) =>
  (id, label) => {
    if (!log) return label;
    const href = linkToRecord(log, id);
    /** @param {MouseEvent} event */
    const step = (event) => {
      if (!isPlainClick(event)) return;
      event.preventDefault();
      event.stopPropagation();
      go(href, showing(carried?.show ?? undefined));
    };
    return h("a", { href, onclick: carried?.members.includes(id) && step }, label);
  };

/** @param {Answer & { report: Report }} answer @param {Page} page */
export function drawResult(answer, page) {
  const { report, card, trail, log, raw, panels = [] } = answer;
  const { frame } = page;
  const linkTo = linksOf(answer);
  const remarks = [warnings(report.warnings), panels.map((one) => panel(one, linkTo))];

  const record = card
    ? [
        trailLead(trail ?? { ...card, summary: card.sentence, findings: [] }, card, report),
        trail && [drawValues(trail.values), trailSteps(trail, report, linkTo, log)],
        remarks,
        capsule(card, report, raw ?? ""),
      ]
    : report.capsule_id && [noText(answer, report.capsule_id), remarks];
  show(
    frame.story,
    isAudit(report) && auditSummary(report, linkTo),
    record ? h("article", record) : remarks,
    report.capsules && !card && suppliedCapsules(report.capsules),
  );
  show(frame.checks, checks(report.checks));
  show(
    frame.proofs,
    isPlaced(report) && [
      chain(report, trail, linkTo, page),
      report.log && proofPicture(report, report.log),
    ],
  );
  show(
    frame.aside,
    report.log && report.verdict !== "failed" && vouchers(report, report.log, card?.time),
    tools(answer, page),
  );
}
