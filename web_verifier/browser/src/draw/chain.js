// A capsule among its ancestors and children, oldest first.
import { button, fold, h, section } from "../dom.js";
import { counted, number } from "../words.js";

/** @import { Card } from "../messages.js" */
/** @import { Page } from "../page.js" */
/** @import { Placed, Relative } from "../report.js" */
/** @import { LinkTo } from "./result.js" */

const SHOWN = 4;
/** @type {Record<string, string>} */
const RELATIONS = {
  follows: "Follows (order only)",
  confirms: "Confirms",
  supersedes: "Supersedes",
  duplicates: "Restates",
  epoch_opens: "Opens a new epoch after",
};
const VERDICTS = { verified: "verified", incomplete: "not fully checked", failed: "failed" };

/**
 * @param {Placed} report
 * @param {Card | null | undefined} card
 * @param {LinkTo} linkTo
 * @param {Page} page
 */
export function timeline(report, card, linkTo, page) {
  const { ancestors, children, chain_continues: continues } = report;
  /** @param {string | null} relation @param {string} of */
  const link = (relation, of) =>
    relation && `${Object.hasOwn(RELATIONS, relation) ? RELATIONS[relation] : "Follows"} ${of}`;

  /** @param {string} of @returns {(relative: Relative) => HTMLElement} */
  const step =
    (of) =>
    ({ capsule_id: id, entry, verdict, reason, relation, outcome }) => {
      const name = `Entry ${number(entry)}`;
      const outrun =
        relation === "supersedes" && of === "this record" && id !== report.superseded_by;
      const notes = [
        link(relation, of),
        outrun && "an earlier one wins",
        reason || VERDICTS[verdict],
      ];
      return h(
        "li",
        linkTo(id, name),
        outcome && [
          " ",
          h("b", { class: outcome.group }, outcome.label),
          h("p", `The agent ${outcome.phrase}.`),
        ],
        h("p.small", notes.filter(Boolean).join(" · ")),
      );
    };
  const before = ancestors.map(step("the one before")).reverse();
  const older = before.splice(0, Math.max(0, before.length - SHOWN));
  const self = h(
    "li.here",
    h("strong", `This record, entry ${number(report.entry)}`),
    card && [" ", h("b", { class: card.group }, card.label)],
    h("p.small", link(report.relation, "the one before")),
  );
  return section(
    "Its chain",
    report.ancestors_checked > 0 &&
      h(
        "p",
        `${counted(report.ancestors_checked, "earlier record")} checked.`,
        continues && " The chain goes on.",
      ),
    continues &&
      h(
        "p",
        button("Check back to the first record", () =>
          page.check({ ...page.subject, full_chain: true }),
        ),
      ),
    older.length > 0 &&
      fold(`Show ${counted(older.length, "older record")}`, () => h("ol.timeline", older)),
    h("ol.timeline", before, self, children.map(step("this record"))),
    h(
      "p.small",
      "Later records that confirm or supersede this one come from the host's index. Only an audit shows that none is left out.",
    ),
  );
}
