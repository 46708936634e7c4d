// The key or policy that the reader arrived with follows them from page to page.
export const carriedTrust = () =>
  location.hash.slice(1).split("&").filter((part) => /^(key|policy)=./.test(part));

export function withTrust(href, ...parts) {
  const all = [...parts, ...carriedTrust()];
  return all.length ? `${href}${href.includes("#") ? "&" : "#"}${all.join("&")}` : href;
}

export function carryTrust(root) {
  for (const link of root.querySelectorAll("a[href]")) {
    const href = link.getAttribute("href");
    if (/^[^:]*\.html(#|$)/.test(href) && !link.hasAttribute("download") && !/[#&](key|policy)=/.test(href)) {
      link.href = withTrust(href);
    }
  }
}
