// What a permalink leads with: what was done, what a human decided, and how it ended.
import { exploreAt } from "../address.js";
import { h } from "../dom.js";
import { number, sentence } from "../words.js";
import { relationTo, VERDICTS } from "./chain.js";
/** @import { Card } from "../messages.js" */
/** @import { Report } from "../report.js" */
/** @import { Step, Trail } from "../trails.js" */
/** @import { LinkTo } from "./result.js" */

/**
 * @param {Pick<Trail, "summary" | "label" | "group" | "findings">} trail
 * @param {Card} card
 * @param {Report} report
 */
export function trailLead({ summary, label, group, findings }, { cautions }, report) {
  const standing = report.verdict === "verified" ? "as the records say" : "not fully checked";
  const unsigned = report.signers?.length === 0;
  return [
    h("p.eyebrow", "Outcome ", h("b", { class: group }, label), ` ${standing}`),
    h("h1", summary),
    findings.map((text) => h("p.caution", text)),
    cautions.map((text) => h("p.caution", text)),
    unsigned && h("p.caution", "Nobody signed this record, so nothing shows who wrote it."),
  ];
}

/** @param {Step} step @param {Report} report @param {LinkTo} linkTo */
function item(
  { capsule_id: id, entry, time, group, label, phrase, notes, here, verdict, reason },
  report,
  linkTo,
) {
  const name = `Entry ${number(entry)}`;
  const child = report.children?.find((one) => one.capsule_id === id);
  const facts = [time, relationTo(child?.relation, "this record"), reason || VERDICTS[verdict]];
  return h(
    "li",
    { class: here && "here", "aria-current": here && "true" },
    h("b", { class: group }, label),
    " ",
    here ? h("strong", `${name}: this record`) : linkTo(id, name),
    h("p", sentence(phrase)),
    notes.map((note) => h("p.note", note)),
    h("p.small", facts.filter(Boolean).join(" · ")),
  );
}

/**
 * @param {Trail} trail
 * @param {Report} report
 * @param {LinkTo} linkTo
 * @param {string | null} [log]
 */
export function trailSteps({ steps, cannot_tell: limits }, report, linkTo, log) {
  const query = log && exploreAt({ log, capsule: report.capsule_id });
  const later = h(
    "li",
    "This page cannot prove that nothing came later: the host could leave a capsule out. A query reads every entry, so it can. ",
    query && h("a", { href: query }, "Look for later capsules"),
  );
  return [
    h("h2", "Its trail"),
    h("ol.timeline", ...steps.map((step) => item(step, report, linkTo))),
    h("h2", "What this cannot tell you"),
    h("ul.limits", ...limits.map((text) => h("li", text)), later),
  ];
}
