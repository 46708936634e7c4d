// The capsules that come before this one in its producer's order, oldest first.
import { button, fold, h, section } from "../dom.js";
import { counted, number } from "../words.js";

/** @import { Page } from "../page.js" */
/** @import { Placed, Relative } from "../report.js" */
/** @import { Trail } from "../trails.js" */
/** @import { LinkTo } from "./result.js" */

const SHOWN = 4;
const RELATIONS = new Map([
  ["follows", "Follows (order only)"],
  ["confirms", "Confirms"],
  ["supersedes", "Supersedes"],
  ["duplicates", "Restates"],
  ["epoch_opens", "Opens a new epoch after"],
]);
export const VERDICTS = { verified: "verified", incomplete: "not fully checked", failed: "failed" };

/** @param {string | null | undefined} relation @param {string} other */
export const relationTo = (relation, other) =>
  relation && `${RELATIONS.get(relation) ?? "Follows"} ${other}`;

/**
 * Nothing, if the trail has shown them all.
 * @param {Placed} report
 * @param {Trail | null | undefined} trail
 * @param {LinkTo} linkTo
 * @param {Page} page
 */
export function chain(report, trail, linkTo, page) {
  const { ancestors, chain_continues: continues } = report;
  /** @param {Relative} relative */
  const isNew = ({ capsule_id: id }) => !trail?.steps.some((step) => step.capsule_id === id);
  const children = report.children.filter(isNew);
  if (!continues && !children.length && !ancestors.some(isNew)) return null;

  /** @param {string} other @returns {(relative: Relative) => HTMLElement} */
  const step =
    (other) =>
    ({ capsule_id: id, entry, verdict, reason, relation, outcome }) =>
      h(
        "li",
        outcome && [h("b", { class: outcome.group }, outcome.label), " "],
        linkTo(id, `Entry ${number(entry)}`),
        outcome && h("p", `The agent ${outcome.phrase}.`),
        h(
          "p.small",
          [relationTo(relation, other), reason || VERDICTS[verdict]].filter(Boolean).join(" · "),
        ),
      );
  const before = ancestors.map(step("the one before")).reverse();
  const older = before.splice(0, Math.max(0, before.length - SHOWN));
  const self = h(
    "li.here",
    h("strong", `Entry ${number(report.entry)}: this record`),
    h("p.small", relationTo(report.relation, "the one before")),
  );
  const toRoot = () => page.check({ ...page.subject, full_chain: true });
  return section(
    "Its chain",
    report.ancestors_checked > 0 &&
      h(
        "p",
        `${counted(report.ancestors_checked, "earlier record")} checked.`,
        continues && " The chain goes on.",
      ),
    continues && h("p", button("Check back to the first record", toRoot)),
    older.length > 0 &&
      fold(`Show ${counted(older.length, "older record")}`, () => h("ol.timeline", older)),
    h("ol.timeline", before, self, children.map(step("this record"))),
  );
}
