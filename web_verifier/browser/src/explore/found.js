// The trails that a query found: its readings, their counts and chart, and their rows.
import { go, linkToRecord, logInAddress } from "../address.js";
import { fold, h, svg } from "../dom.js";
import { timeline } from "../draw/trail.js";
import { counted, number } from "../words.js";
import { changed } from "./terms.js";

/** @import { Child } from "../dom.js" */
/** @import { Found, Row, Series } from "../trails.js" */

const [STEP, HEIGHT, FEWEST_BARS] = [10, 30, 12];

/** @param {Found["choices"]} list */
function choices(list) {
  const items = list.map(({ label, terms, trails }, at) =>
    h(
      "li",
      h("a", { href: changed({ q: "", ...terms }) }, label),
      h("span.small", ` ${counted(trails, "trail")}${at ? "" : ", shown below"}`),
    ),
  );
  return (
    list.length > 1 &&
    h("section.choices", h("h2", "That could mean several things"), h("ul", items))
  );
}

/**
 * The first and last day of a day, a month or a year.
 * @param {string} period
 */
function daysOf(period) {
  const [year, month = 12] = period.split("-").map(Number);
  const last =
    period.length === 10 ? period : new Date(Date.UTC(year, month, 0)).toISOString().slice(0, 10);
  return { from: `${period}-01-01`.slice(0, 10), to: last };
}

/**
 * One state's row of the chart. Each has its own scale.
 * @param {Series} series
 * @param {string[]} periods
 */
function bars({ state, name, group, counts }, periods, trails = 0) {
  const most = Math.max(0, ...counts);
  const rects = counts.map((count, at) => {
    const height = Math.max((HEIGHT * count) / most, 3);
    const onclick = () => go(changed({ state, ...daysOf(periods[at]) }));
    return (
      count > 0 &&
      svg(
        "rect",
        { x: at * STEP, y: HEIGHT - height, width: STEP - 2, height, onclick },
        svg("title", `${periods[at]}: ${number(count)}`),
      )
    );
  });
  const viewBox = `0 0 ${Math.max(periods.length, FEWEST_BARS) * STEP} ${HEIGHT}`;
  const label = `${name}: at most ${number(most)} in one period`;
  return [
    h(
      "p",
      h("a", { href: changed({ state }), class: group }, name),
      " ",
      h("span.small", number(trails)),
    ),
    svg(
      "svg",
      { class: group, viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label },
      rects,
    ),
  ];
}

/** @param {Found} found */
function overview({ states, counts, chart: { periods, series } }) {
  const unit = { 4: "year", 7: "month" }[periods[0]?.length] ?? "day";
  const span = periods.length > 1 ? `${periods[0]} to ${periods.at(-1)}` : periods[0];
  const chips = counts.map(({ term, value, label, trails }) =>
    h(
      "li",
      h(
        "a",
        { href: changed({ [term]: value }), class: term },
        `${label} `,
        h("strong", number(trails)),
      ),
    ),
  );
  return h(
    "div.overview",
    h("div.chart", ...series.map((one) => bars(one, periods, states[one.state]))),
    span &&
      h(
        "p.small",
        `A bar for each ${unit} on which trails began, ${span}, by the producers' clocks. Each row has its own scale.`,
      ),
    h("ul.chips", chips),
  );
}

/** @param {string} id @param {Child} label */
const linkTo = (id, label) => h("a", { href: linkToRecord(logInAddress(), id) }, label);

/** @param {Row} row */
export function trailRow({
  capsule_id: id,
  action,
  summary,
  label,
  group,
  findings,
  capsules,
  steps,
}) {
  const cut =
    capsules > steps.length &&
    h("p.small", `These are the first ${steps.length}. The ledger has them all.`);
  return h(
    "li",
    h(
      "p.eyebrow",
      linkTo(id, h("bdi", action)),
      h("b", { class: group }, label),
      findings.map((text) => h("b.finding", text)),
    ),
    h("p", summary),
    capsules > 1 && fold(counted(capsules, "capsule"), () => [timeline(steps, linkTo), cut]),
  );
}

/** @param {Found} found @param {boolean} isWhole Whether every entry has been read. */
export function drawFound(found, isWhole) {
  const { trails, capsules } = found;
  const heading = trails ? counted(trails, "trail") : "No trail matches";
  const rows = h("ol.trails", ...found.rows.map(trailRow));
  if (trails === 1) rows.querySelector("details")?.setAttribute("open", "");
  const element = [
    choices(found.choices),
    h(
      "section",
      h(
        "h2.total",
        heading,
        !isWhole && " so far",
        trails > 0 && h("span.small", ` of ${counted(capsules, "capsule")}, newest first`),
      ),
      trails > 1 && overview(found),
      trails > 0 && rows,
    ),
  ];
  return { element, rows };
}
