// Who stands behind a record, each with their own clock.
import { counted, h, number, section, utc } from "../dom.js";

const party = (role, claim, time, key) =>
  h("li", h("h3", role), h("p", claim), time && h("p.small", time), key && h("p.id", key));

function producers(report, card) {
  const time = card && `Its own time for the action: ${card.time}`;
  if (!report.signers.length) return party("The producer", "No producer's signature is listed for this record.", time);
  return report.signers.map(({ key, accepted }) =>
    party(
      "The producer",
      accepted ? "Signed by a key that you accept." : "Signed by this key. That does not say whose key it is.",
      time,
      key,
    ),
  );
}

function witness({ name, vkey, size, time, counts, trouble }) {
  let claim = trouble ? `Not checked: ${trouble}.` : "Has not cosigned this log.";
  if (size !== null) claim = `Cosigned the log at ${counted(size, "entry", "entries")}${counts ? "." : ", which is too early to count."}`;
  return party(`Witness ${name}`, claim, time ? `The witness's time: ${utc(time)}` : null, vkey.slice(0, 160));
}

export function vouchers(report, card) {
  const { log, entry, logged_at: loggedAt, witnesses } = report;
  const holds = entry === undefined ? `Has signed ${counted(log.size, "entry", "entries")}.` : `Holds it as entry ${number(entry)}, among ${number(log.size)}.`;
  return section(
    "Who vouches",
    h(
      "ul.parties",
      report.signers && producers(report, card),
      party("The log", holds, loggedAt && `The log's time: ${utc(loggedAt)}`, log.vkey),
      witnesses?.map(witness) ?? party("Witnesses", "None was asked. To require some, paste a policy under “Your keys”."),
    ),
  );
}
