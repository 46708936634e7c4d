// The pages that check. The address says what to check; so does a file dropped anywhere.
import { carryTrust, isPermalink, valueIn } from "./address.js";
import { show } from "./dom.js";
import { Questions } from "./draw/questions.js";
import { Page } from "./page.js";

carryTrust();
const page = new Page();
const questions = new Questions(page);
page.onCheck = () => {
  questions.showSubject();
  if (isPermalink()) show(page.frame.questions);
  else if (!questions.element.isConnected) show(page.frame.questions, questions.element);
};

function followAddress() {
  if (isPermalink() || valueIn("id") || valueIn("audit") === "1") return page.check({});
  page.withdraw();
  page.subject = {};
  page.onCheck();
  page.frame.placeQuestions(true);
}

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  const files = [...(event.dataTransfer?.files ?? [])];
  // A private value's form takes its own drops, and a receipt's files each have their place.
  const placed = event.target instanceof Element && event.target.matches("details [type=file]");
  if (event.defaultPrevented || placed || !files.length) return;
  event.preventDefault();
  questions.checkFiles(files);
});
addEventListener("popstate", followAddress);
followAddress();
