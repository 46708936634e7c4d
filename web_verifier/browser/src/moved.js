// moved.html, as the 404 page of an address that the log has left: the same page at the new one.
// The fragment holds the reader's key, so it goes along unchanged.
const newHome = document.querySelector("link[rel=canonical]")?.getAttribute("href");
const [, page = ""] =
  location.pathname.match(
    /\/(c\/[0-9a-f]{2}\/[0-9a-f]{64}(?:\.html)?|(?:verify|explore|list|open)\/(?:[\w/]+\.html)?)$/,
  ) ?? [];
const there = new URL(`${newHome}${page}`);
// A missing page of the log's present address must not send its reader round in a circle.
if (there.origin + there.pathname !== location.origin + location.pathname) {
  location.replace(there + location.hash);
}
