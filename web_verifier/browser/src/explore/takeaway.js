// Keeping an answer, and asking it again elsewhere.
import { button, h, section } from "../dom.js";
import { save } from "../files.js";

/** @import { Answer, FollowUp } from "../messages.js" */

const FILES = /** @type {const} */ ([
  ["csv", "CSV", "trails.csv", "text/csv"],
  ["ledger", "Ledger", "capsules.jsonl", "application/jsonl"],
  ["report", "Printable report", "report.html", "text/html"],
]);

/** @param {(request: FollowUp) => Promise<Answer | null>} ask @param {boolean} hasRows */
export function downloads(ask, hasRows) {
  const status = h("p.small", { role: "status" });
  const buttons = FILES.filter(([kind]) => hasRows || kind === "report").map(
    ([kind, label, name, type]) =>
      button(label, async () => {
        status.textContent = `Making ${name}…`;
        const answer = await ask({ follow_up: kind });
        status.textContent = answer?.error ? `Nothing was saved: ${answer.error}.` : "";
        if (typeof answer?.file === "string") save(name, answer.file, type);
      }),
  );
  return section(
    "Keep this answer",
    h("p.actions", buttons),
    status,
    h(
      "p.small",
      "The report holds the question, the verdict and the signed checkpoint. The ledger holds the matching capsules, with their signatures.",
    ),
  );
}

/** @param {string} command @param {() => unknown} [forget] */
export const scale = (command, forget) =>
  section(
    "Larger logs",
    h(
      "p.small",
      "This page reads every entry, which suits a log of up to about 50,000. For more, or for a scheduled job:",
    ),
    h("pre", command),
    forget && [
      h(
        "p.small",
        "This browser keeps what it has verified, and next time reads only what is new.",
      ),
      h("p", button("Read it all again", forget)),
    ],
  );
