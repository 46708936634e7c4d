// The inclusion proof as a picture: the record at the bottom, and the signed root at the top.
import { h, section, svg } from "../dom.js";
import { number } from "../words.js";

/** @import { Placed, SignedLog } from "../report.js" */

const [WIDTH, STEP, BOX] = [360, 30, 150];
const MIDDLE = WIDTH / 2;

/** @param {number} x @param {number} y @param {string} kind @param {string} label */
const box = (x, y, kind, label) => [
  svg("rect", { class: kind, x: x - BOX / 2, y: y - 11, width: BOX, height: 22, rx: 5 }),
  svg("text", { class: kind, x, y: y + 4 }, label),
];

/** @param {Placed} report @param {SignedLog} log */
export function proofPicture({ path, entry }, log) {
  const bottom = (path.length + 1) * STEP + 14;
  const steps = path.map(({ start, end }, level) => {
    const y = bottom - (level + 1) * STEP;
    const x = start < entry ? BOX / 2 + 1 : WIDTH - BOX / 2 - 1;
    const label =
      end - start === 1 ? `entry ${number(start)}` : `${number(start)} to ${number(end - 1)}`;
    return [
      svg("line", { x1: x, y1: y, x2: MIDDLE, y2: y }),
      box(x, y, "side", label),
      svg("circle", { cx: MIDDLE, cy: y, r: 4 }),
    ];
  });
  const label = `Entry ${entry} joins ${path.length} other parts of the log to reach the signed root`;
  return section(
    "How the log commits to it",
    h(
      "p",
      "Going up, the record's fingerprint is combined with those of all the other entries. The result is what the log signed, so changing any entry would show.",
    ),
    svg(
      "svg",
      { class: "path", viewBox: `0 0 ${WIDTH} ${bottom + 14}`, role: "img", "aria-label": label },
      svg("line", { class: "spine", x1: MIDDLE, y1: 14, x2: MIDDLE, y2: bottom }),
      steps,
      box(MIDDLE, 14, "end", `Signed root ${log.root.slice(0, 6)}…`),
      box(MIDDLE, bottom, "end", "This record"),
    ),
  );
}
