// A host serves the code that checks its own log. This offers the same check from somebody else.
import { fragment, recordAt, SITE, trustIn, valueIn } from "../address.js";
import { fold, h } from "../dom.js";
import { recall } from "../memory.js";

/** @import { Answer } from "../messages.js" */

/** The parts of a link that carry the key or policy that was used. @param {Answer} answer */
export function trustUsed({ trust = {} }) {
  const text = (trust.source === "saved" ? recall().saved[trust.place ?? ""] : trust.text)?.trim();
  return text ? [`${/\s/.test(text) ? "policy" : "key"}=${encodeURIComponent(text)}`] : trustIn();
}

/** The question in the address, with that key or policy. @param {Answer} answer */
function question(answer) {
  const id = recordAt(location.href)?.id;
  return fragment({ log: answer.log ?? "", id, audit: valueIn("audit") }, trustUsed(answer));
}

/** @param {Answer} answer */
export function elsewhere(answer) {
  const copy = { href: `${SITE}verify/capsulelog-verifier.html`, download: true };
  const offer = fold("The code that checked came from this host. Check elsewhere", () => [
    h("p", "A dishonest host could serve a page that approves of anything."),
    answer.carried &&
      h(
        "p",
        "No link here passes on what you were sent. Give it only to a verifier that you trust.",
      ),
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
