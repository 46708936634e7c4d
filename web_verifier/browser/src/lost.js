// 404.html: a permalink that has no file of its own is checked by the verifier page.
// Email may have cut it short, put punctuation after it, or encoded its `#`.
const [address, fragment = ""] = location.href.slice(location.origin.length).split(/#|%23/);
const [, home, id] = address.match(/^(\/(?!\/)(?:[^?]*\/)?)c\/[0-9a-f]{2}\/([0-9a-f]{6,64})/) ?? [];
const CARRIED = ["show=", "key=", "policy=", "badge="];
// A name that is cut short goes along too, so that the core can tell.
const carried = fragment
  .split(/&(?:amp;)?/)
  .filter((part) => part && CARRIED.some((name) => name.startsWith(part.slice(0, name.length))));
if (id) {
  // The core takes an empty key for a link that was cut short.
  const parts = id.length < 64 ? [`id=id:${id}`, "key="] : [`id=${id}`, ...carried];
  location.replace(`${home}verify/index.html#${parts.join("&")}`);
}
