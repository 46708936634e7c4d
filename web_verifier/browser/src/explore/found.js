// The trails that a query found: how many, what is unsure, their chart and their rows.
import { linkToRecord, logInAddress } from "../address.js";
import { button, fold, h, show, svg } from "../dom.js";
import { timeline } from "../draw/trail.js";
import { counted, number } from "../words.js";

/** @import { Child } from "../dom.js" */
/** @import { LinkTo } from "../draw/result.js" */
/** @import { Change, Found, Row, Series, Unread } from "../trails.js" */
/** @import { Question } from "./question.js" */

/** @typedef {(start: number, possible: boolean) => Promise<Row[] | undefined>} MoreRows */

const [STEP, HEIGHT, FEWEST_BARS] = [10, 30, 12];

/** @type {LinkTo} */
const toItsPage = (id, label) => h("a", { href: linkToRecord(logInAddress(), id) }, label);

/** A private record's page has no text to show. @type {LinkTo} */
const nowhere = (_, label) => h("strong", label);

/** @param {string} title @param {Change[]} list @param {Question} question */
function suggestions(title, list, question) {
  const items = list.map(({ label, terms, trails }) =>
    h(
      "li",
      question.link(terms, label),
      " ",
      trails !== null && h("span.small", counted(trails, "trail")),
    ),
  );
  return list.length > 0 && h("div.choices", h("h3", title), h("ul", items));
}

/**
 * One state's row of the chart. Each has its own scale.
 * @param {Series} series
 * @param {Change[]} periods
 * @param {Question} question
 */
function bars({ state, group, counts }, periods, question) {
  const most = Math.max(0, ...counts);
  const rects = counts.map((count, at) => {
    const height = Math.max((HEIGHT * count) / most, 3);
    const onclick = () => question.change({ ...state.terms, ...periods[at].terms });
    return (
      count > 0 &&
      svg(
        "rect",
        { x: at * STEP, y: HEIGHT - height, width: STEP - 2, height, onclick },
        svg("title", `${periods[at].label}: ${number(count)}`),
      )
    );
  });
  const viewBox = `0 0 ${Math.max(periods.length, FEWEST_BARS) * STEP} ${HEIGHT}`;
  const label = `${state.label}: at most ${number(most)} in one period`;
  const link = question.link(state.terms, state.label);
  link.className = group;
  return [
    h("p", link, " ", h("span.small", number(state.trails ?? 0))),
    svg(
      "svg",
      { class: group, viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label },
      rects,
    ),
  ];
}

/** @param {Found} found @param {Question} question */
function overview({ counts, chart: { periods, series, caption } }, question) {
  const chips = counts.map(({ label, terms, trails }) =>
    h(
      "li",
      { class: "finding" in terms && "finding" },
      question.link(terms, `${label} `, h("strong", number(trails ?? 0))),
    ),
  );
  return h(
    "div.overview",
    h("div.chart", ...series.map((one) => bars(one, periods, question))),
    h("p.small", caption),
    h("ul.chips", chips),
  );
}

/** @param {Unread} unread @param {Question} question */
function withoutText({ summary, listed, more, offer, accepted }, question) {
  const onchange = () => question.change({ takedowns: accepted ? [] : ["accept"] });
  const items = listed.map(({ capsule_id: id, label, why }) => h("li", toItsPage(id, label), why));
  return h(
    "div.caution",
    h("p", summary),
    h(
      "details",
      { open: listed.length <= 3 },
      h("summary", "Which records"),
      h("ul", items, more > 0 && h("li", `And ${number(more)} more.`)),
    ),
    offer && h("label.tick", h("input", { type: "checkbox", checked: accepted, onchange }), offer),
  );
}

/** @param {Row} row @param {LinkTo} linkTo */
function trailRow(row, linkTo) {
  const { capsule_id: id, action, summary, label, group, findings, capsules, steps } = row;
  const fields = row.fields.map(([name, value, missing]) =>
    h("div", h("dt", name), h("dd", { class: missing && "not_checked" }, value)),
  );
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
    fields.length > 0 && h("dl.fields", fields),
    capsules > 1 && fold(counted(capsules, "step"), () => [timeline(steps, linkTo), cut]),
  );
}

/**
 * @param {Row[]} rows
 * @param {number} total
 * @param {LinkTo} linkTo
 * @param {(start: number) => Promise<Row[] | undefined>} [more]
 */
function trailList(rows, total, linkTo, more) {
  const list = h("ol.trails", ...rows.map((row) => trailRow(row, linkTo)));
  const offer = h("p.actions");
  const showMore = async () => {
    const start = list.children.length;
    const next = await more?.(start);
    if (!next || start !== list.children.length) return;
    list.append(...next.map((row) => trailRow(row, linkTo)));
    const first = list.children[start];
    if (first instanceof HTMLElement)
      (first.querySelector("a") ?? Object.assign(first, { tabIndex: -1 })).focus();
    count();
  };
  const count = () => {
    const shown = list.children.length;
    const words = h("span.small", `${number(shown)} of ${number(total)} shown`);
    show(offer, shown < total && [more && button("Show more", showMore), words]);
  };
  // Back from a trail returns to the same place in the list.
  list.onclick = () =>
    history.replaceState({ ...history.state, top: scrollY, rows: list.children.length }, "");
  if (total === 1) list.querySelector("details")?.setAttribute("open", "");
  count();
  return total > 0 && [list, offer];
}

/**
 * @param {Found} found
 * @param {Question} question
 * @param {{ downloads: Child, more: MoreRows, isPrivate?: boolean }} [tools] Only a finished answer has these.
 */
export function drawFound(found, question, tools) {
  const { trails, capsules, possible, unread } = found;
  const linkTo = tools?.isPrivate ? nowhere : toItsPage;
  const size = `A trail is one action, with its approval and its result. These have ${counted(capsules, "record")}. The newest is first.`;
  return [
    h(
      "section",
      h("h2.total", found.heading),
      suggestions("You may have meant", found.other_readings, question),
      suggestions("Close to what you asked", found.near_misses, question),
      tools?.downloads,
      unread && withoutText(unread, question),
      trails > 1 && [h("p.small", size), overview(found, question)],
      trailList(found.rows, trails, linkTo, tools && ((start) => tools.more(start, false))),
    ),
    possible > 0 &&
      h(
        "section.possible",
        h("h2", `${counted(possible, "trail")} that might match`),
        h("p.small", "A part of each is withheld, unread or unclear, so it cannot be ruled out."),
        trailList(
          found.possible_rows,
          possible,
          linkTo,
          tools && ((start) => tools.more(start, true)),
        ),
      ),
  ];
}
