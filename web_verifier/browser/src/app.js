// The pages that check. The address says what to check; so does a file dropped anywhere.
import { badgeFor, carryTrust, go, isExplore, isOwnPage, isPermalink, valueIn } from "./address.js";
import { Badge } from "./badge.js";
import { isPlainClick, show } from "./dom.js";
import { Box } from "./draw/box.js";
import { Explore } from "./explore/explore.js";
import { dropped } from "./files.js";
import { Page } from "./page.js";
import { shownHere } from "./shown.js";

/** @returns {() => unknown} What answers the question in the address. */
function startPage() {
  carryTrust();
  const page = new Page();
  const box = new Box(page);
  const explore = new Explore(page, (files) => box.give("", files));
  page.onAnswer = (answer) => {
    box.show(answer);
    if (!box.element.isConnected) show(page.frame.questions, box.element);
  };

  function followAddress() {
    // A fragment that starts as a JSON object does in base64url is a bundle, as in capsule-emit's links.
    if (!isPermalink() && location.hash.startsWith("#ey"))
      return page.check({ link: location.href });
    const isAsked = isPermalink() || valueIn("id") || valueIn("audit") === "1";
    if (isAsked && !isExplore()) return page.check({ show: shownHere() });
    page.subject = {};
    page.wanted = undefined;
    if (isExplore()) return explore.run();
    page.withdraw();
    page.onAnswer();
    page.frame.placeQuestions(true);
  }

  let isOwnDrag = false;
  for (const type of ["dragstart", "dragend"]) {
    addEventListener(type, () => {
      isOwnDrag = type === "dragstart";
    });
  }
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", async (event) => {
    // A private value's form takes its own drops, and a field takes dragged text.
    const { target, dataTransfer: transfer } = event;
    if (event.defaultPrevented || !transfer) return;
    const isField = target instanceof Element && target.matches("input, textarea");
    const text = transfer.files.length ? "" : transfer.getData("text");
    if (!transfer.files.length && (isField || !text || isOwnDrag)) return;
    event.preventDefault();
    const isCurrent = page.withdraw();
    try {
      const files = await dropped(transfer);
      if (!isCurrent()) return;
      if (isExplore() && files.length) await explore.give(files);
      else box.give(text, files);
    } catch (error) {
      if (isCurrent()) page.fail(error);
    }
  });
  // Staying in one document spares loading the verifier again, and keeps what Explore has verified.
  addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("main a");
    if (!(link instanceof HTMLAnchorElement && isPlainClick(event) && isOwnPage(link.href))) return;
    event.preventDefault();
    go(link.href);
  });
  addEventListener("beforeprint", () => {
    for (const fold of document.querySelectorAll(".printed")) fold.setAttribute("open", "");
  });
  return followAddress;
}

function startBadge() {
  const badge = new Badge();
  return () => badge.check();
}

const isBadge = Boolean(badgeFor());
const follow = isBadge ? startBadge() : startPage();
addEventListener("popstate", () =>
  isBadge === Boolean(badgeFor()) ? follow() : location.reload(),
);
follow();
