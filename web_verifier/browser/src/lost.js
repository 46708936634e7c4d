// 404.html: a permalink that has no file of its own is checked by the verifier page.
const [, home, id] =
  location.pathname.match(/^(\/(?!\/)(?:.*\/)?)c\/[0-9a-f]{2}\/([0-9a-f]{64})(?:\.html)?$/) ?? [];
const trust = location.hash
  .slice(1)
  .split("&")
  .filter((part) => /^(key|policy)=/.test(part));
if (id) location.replace(`${home}verify/index.html#${[`id=${id}`, ...trust].join("&")}`);
