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
 * @param {Pick<Trail, "summary" | "label" | "group" | "findings"> & Partial<Trail>} trail
 * @param {Card} card
 * @param {Report} report
 */
export function trailLead({ summary, label, group, findings, as_of }, { cautions }, report) {
  const standing = report.verdict === "verified" ? "as the records say" : "not fully checked";
  const unsigned = report.signers?.length === 0;
  return [
    // Green would say that all is well, beside a finding that it is not.
    h(
      "p.eyebrow",
      "Outcome ",
      h("b", { class: findings.length && group === "confirmed" ? "other" : group }, label),
      ` ${standing}`,
    ),
    as_of && h("p.as-of", as_of),
    h("h1", summary),
    findings.map((text) => h("p.caution", text)),
    cautions.map((text) => h("p.caution", text)),
    unsigned && h("p.caution", "Nobody signed this record, so nothing shows who wrote it."),
  ];
}

/**
 * @param {Step[]} steps
 * @param {LinkTo} linkTo
 * @param {(step: Step) => (string | null | undefined)[]} factsOf What to say after a step's time.
 */
export function timeline(steps, linkTo, factsOf = () => []) {
  const items = steps.map((step) => {
    const { capsule_id: id, entry, time, group, label, phrase, notes, here, signed, asides } = step;
    const name = `Entry ${number(entry)}`;
    return h(
      "li",
      { class: here && "here", "aria-current": here && "true" },
      h("b", { class: group }, label),
      " ",
      here ? h("strong", `${name}: this record`) : linkTo(id, name),
      h("p", sentence(phrase)),
      notes.map((note) => h("p.note", note)),
      asides.map((aside) => h("p.small", aside)),
      h("p.small", [time, signed, ...factsOf(step)].filter(Boolean).join(" · ")),
    );
  });
  return h("ol.timeline", items);
}

/**
 * @param {Trail} trail
 * @param {Report} report
 * @param {LinkTo} linkTo
 * @param {string | null} [log]
 */
export function trailSteps({ steps, related, as_of, cannot_tell: limits }, report, linkTo, log) {
  const query = log && !as_of && exploreAt({ log, capsule: report.capsule_id });
  const items = limits.map((text) => h("li", text));
  // The last is that there may be later capsules.
  if (query) items.at(-1)?.append(" ", h("a", { href: query }, "Look for later capsules"));
  return [
    h("h2", "Its trail"),
    timeline(steps, linkTo, ({ capsule_id: id, verdict, reason }) => [
      relationTo(
        report.children?.find((child) => child.capsule_id === id)?.relation,
        "this record",
      ),
      reason || VERDICTS[verdict],
    ]),
    related.length > 0 && [
      h("h2", "Related records"),
      h(
        "ul.limits",
        related.map(({ capsule_id: id, entry, how, says }) =>
          h("li", linkTo(id, `Entry ${number(entry)}`), ` ${how}. ${says}`),
        ),
      ),
    ],
    h("h2", "What this cannot tell you"),
    h("ul.limits", items),
  ];
}
