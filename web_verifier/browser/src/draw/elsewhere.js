// A host serves the code that checks its own log. This offers the same check from somebody else.
import { fragment, recordAt, SITE, trustIn, valueIn } from "../address.js";
import { fold, h } from "../dom.js";
import { recall } from "../memory.js";

/** @import { Answer } from "../messages.js" */

/** The question in the address, with the key or policy that was used. @param {Answer} answer */
function question({ log, trust = {} }) {
  const text = (trust.source === "saved" ? recall().saved[trust.place ?? ""] : trust.text)?.trim();
  const carried = text && `${/\s/.test(text) ? "policy" : "key"}=${encodeURIComponent(text)}`;
  const values = { log: log ?? "", id: recordAt(location.href)?.id, audit: valueIn("audit") };
  return fragment(values, carried ? [carried] : trustIn());
}

/** @param {Answer} answer */
export function elsewhere(answer) {
  const copy = { href: `${SITE}verify/capsulelog-verifier.html`, download: true };
  const offer = fold("The code that checked came from this host. Check elsewhere", () => [
    h("p", "A dishonest host could serve a page that approves of anything."),
    h(
      "ul",
      answer.verifiers?.map(([name, page]) =>
        h(
          "li",
          h(
            "a",
            { href: page + question(answer), rel: "noreferrer" },
            "Open this at the witness ",
            h("bdi", name),
          ),
          ", if it keeps a copy of the log.",
        ),
      ),
      h("li", "Paste your link into the Verify page of a witness, or of any log that you trust."),
      h(
        "li",
        "Use the verifier as one file. Get it from your own organisation, or have them compare ",
        h("a", copy, "this host's copy"),
        " with theirs.",
      ),
    ),
  ]);
  offer.className = "small";
  return offer;
}
