// Laying out an answer: the story on one side, and the checks and tools on the other.
import { h, section, show } from "../dom.js";
import { withTrust } from "../fragment.js";
import { auditSummary, suppliedCapsules } from "./audit.js";
import { card, rawJson } from "./card.js";
import { timeline } from "./chain.js";
import { proofPicture } from "./path.js";
import { tools } from "./tools.js";
import { vouchers } from "./vouchers.js";

const STATUS = { passed: "Passed", failed: "Failed", not_checked: "Not checked" };

function checks(list) {
  const item = ({ name, status, title, detail }) => {
    const line = [h(`b.${status}`, STATUS[status]), h("span", title)];
    const open = status === "failed";
    const body = detail ? h("details", { open }, h("summary", line), h("p", detail)) : h("div", line);
    return h("li", { "data-check": name, "data-status": status }, body);
  };
  return section("Checks", h("ul.checks", list.map(item)));
}

function noText(report) {
  if (!report.capsule_id) return null;
  const why = report.verdict === "failed" ? "it failed a check" : "no text that matches its id could be read";
  return h("article", h("h1", "This record is not shown"), h("p", `That is because ${why}.`), h("p.id", report.capsule_id));
}

export function drawResult(answer, page, { story, proofs, aside }) {
  const { report } = answer;
  const linkTo = (id) =>
    page.isPermalink
      ? withTrust(`../${id.slice(0, 2)}/${id}.html`)
      : answer.log && withTrust("", `log=${encodeURIComponent(answer.log)}`, `id=${id}`);
  const placed = report.path !== undefined;

  show(
    story,
    report.warnings.length > 0 && h("ul.warnings", { "aria-label": "Warnings" }, report.warnings.map((text) => h("li", text))),
    answer.card ? card(answer.card, report, rawJson(answer.raw, report.capsule_id)) : noText(report),
    report.counts && auditSummary(report, linkTo),
    report.capsules && !answer.card && suppliedCapsules(report.capsules),
    report.log && report.verdict !== "failed" && vouchers(report, answer.card),
  );
  show(
    proofs,
    placed && timeline(report, answer.card, linkTo, page),
    placed && proofPicture(report),
  );
  show(aside, checks(report.checks), answer.evidence && tools(answer, page));
  if (page.isPermalink) document.title = answer.card?.label ?? "Record not shown";
}
