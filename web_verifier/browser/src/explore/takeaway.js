// Keeping an answer, sharing its question, and asking it again elsewhere.
import { button, h, section, show } from "../dom.js";
import { save } from "../files.js";

/** @import { Answer, FollowUp } from "../messages.js" */

const FILES = /** @type {const} */ ([
  ["csv", "Spreadsheet (CSV)", "text/csv"],
  ["report", "Printable report", "text/html"],
  ["ledger", "Signed records", "application/jsonl"],
]);

/**
 * @param {(request: FollowUp) => Promise<Answer | null>} ask
 * @param {{ address: string, isPrivate: boolean }} [shared] With none, there are no rows either.
 */
export function downloads(ask, shared) {
  const status = h("p.small", { role: "status" });
  const buttons = FILES.filter(([kind]) => shared || kind === "report").map(([kind, label, type]) =>
    button(label, async () => {
      show(status, "Making the file…");
      const answer = await ask({ follow_up: kind });
      show(status, answer?.error && `Nothing was saved: ${answer.error}.`);
      if (answer?.name && typeof answer.file === "string") save(answer.name, answer.file, type);
    }),
  );
  const share = () => {
    const link = h("input", { readonly: true, value: shared?.address, "aria-label": "The link" });
    const caveat =
      shared?.isPrivate && " It holds the words of your question, and none of your files.";
    show(
      status,
      link,
      "Whoever opens this link asks the same question, with the same key.",
      caveat,
    );
    link.select();
  };
  return h(
    "div.downloads",
    { role: "group", "aria-label": "Keep this answer" },
    h("p.actions", buttons, shared && button("Share", share)),
    status,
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
