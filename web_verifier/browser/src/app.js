// The pages that check. The address says what to check; so does a file dropped anywhere.
import { carryTrust, go, isExplore, isOwnPage, isPermalink, valueIn } from "./address.js";
import { show } from "./dom.js";
import { Questions } from "./draw/questions.js";
import { Explore } from "./explore/explore.js";
import { dropped } from "./files.js";
import { Page } from "./page.js";
import { messageOf } from "./words.js";

carryTrust();
const page = new Page();
const [questions, explore] = [new Questions(page), new Explore(page)];
page.onCheck = () => {
  questions.showSubject();
  if (isPermalink()) show(page.frame.questions);
  else if (!questions.element.isConnected) show(page.frame.questions, questions.element);
};

function followAddress() {
  // A fragment that starts as a JSON object does in base64url is a bundle, as in capsule-emit's links.
  if (!isPermalink() && location.hash.startsWith("#ey")) return page.check({ link: location.href });
  const isAsked = isPermalink() || valueIn("id") || valueIn("audit") === "1";
  if (isAsked && !isExplore()) return page.check({});
  page.subject = {};
  if (isExplore()) {
    questions.showSubject(); // A file that is dropped here goes with this log.
    return explore.run();
  }
  page.withdraw();
  page.onCheck();
  page.frame.placeQuestions(true);
}

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", async (event) => {
  // A private value's form takes its own drops, and a receipt's files each have their place.
  const placed = event.target instanceof Element && event.target.matches("details [type=file]");
  if (event.defaultPrevented || placed || !event.dataTransfer?.files.length) return;
  event.preventDefault();
  const isCurrent = page.withdraw();
  try {
    const files = await dropped(event.dataTransfer);
    if (isCurrent()) questions.checkFiles(files);
  } catch (error) {
    if (isCurrent()) page.refuse(messageOf(error));
  }
});
// Staying in one document spares loading the verifier again, and keeps what Explore has verified.
addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("main a");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (!(link instanceof HTMLAnchorElement && isPlain && isOwnPage(link.href))) return;
  event.preventDefault();
  go(link.href);
});
addEventListener("popstate", followAddress);
followAddress();
