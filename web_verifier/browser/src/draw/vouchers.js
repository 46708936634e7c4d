// Who stands behind a record, each with their own clock.
import { h, section } from "../dom.js";
import { counted, number, utc } from "../words.js";

/** @import { Child } from "../dom.js" */
/** @import { Report, SignedLog, Witness } from "../report.js" */

/** @param {string} role @param {string} claim @param {Child} [time] @param {string} [key] */
const party = (role, claim, time, key) =>
  h("li", h("h3", role), h("p", claim), time && h("p.small", time), key && h("p.id", key));

/** @param {Report} report @param {string} [claimedTime] */
function producers({ signers = [], producers: registered = [] }, claimedTime) {
  const time = claimedTime && `Its own time for the action: ${claimedTime}`;
  if (!signers.length)
    return party("The producer", "Nobody signed this record. Only the log vouches for it.", time);
  return signers.map(({ key, accepted }) =>
    party(
      "The producer",
      accepted
        ? "Signed by a key that you accept."
        : registered.some((one) => one.key === key)
          ? "Signed by a key that the log's operator has registered."
          : "Signed by this key. That does not say whose key it is.",
      time,
      key,
    ),
  );
}

/** @param {Witness} witness */
function witness({ name, vkey, size, time, counts, trouble }) {
  let claim = trouble ? `Not checked: ${trouble}.` : "Has not cosigned this log.";
  if (size !== null)
    claim = `Cosigned the log at ${counted(size, "entry", "entries")}${counts ? "." : ", which is too early to count."}`;
  return party(
    `Witness ${name}`,
    claim,
    time ? `The witness's time: ${utc(time)}` : null,
    vkey.slice(0, 160),
  );
}

/** @param {Report} report @param {SignedLog} log @param {string} [claimedTime] */
export function vouchers(report, log, claimedTime) {
  const { entry, logged_at: loggedAt, witnesses } = report;
  const holds =
    entry === undefined
      ? `Has signed ${counted(log.size, "entry", "entries")}.`
      : `Holds it as entry ${number(entry)}, among ${number(log.size)}.`;
  return section(
    "Who vouches",
    h(
      "ul.parties",
      report.signers && producers(report, claimedTime),
      party(
        "The log",
        holds,
        loggedAt !== undefined && `The log's time: ${utc(loggedAt)}`,
        log.vkey,
      ),
      witnesses?.map(witness) ??
        party(
          "Witnesses",
          "None was asked. To require some, give a witness policy in place of the key.",
        ),
    ),
  );
}
