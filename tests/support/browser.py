"""Driving Chromium, Firefox and WebKit, with nothing switched on that would reach the network."""

import os
import subprocess
import time
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import quote

from capsulelog.extras.server import PagesHandler, PagesServer
from support import ROOT, tool

SETTLED = '#banner[data-verify]:not([data-verify="checking"])'
WAIT_SECONDS = 90
AXE = ROOT / "web_verifier" / "browser" / "node_modules" / "axe-core" / "axe.min.js"
# Every rule runs. Describing each element that passed would take longer than the rules do.
VIOLATIONS = "axe.run({preload: false, resultTypes: ['violations']}).then(all => all.violations)"
# For Selenium. The page does the waiting, because polling through WebDriver slows the check down.
VISIT = """const [url, settled, done] = arguments;
banner.removeAttribute("data-verify");
new MutationObserver((_, observer) => {
  const shown = document.querySelector(settled);
  if (shown) observer.disconnect(), done(shown.dataset.verify);
}).observe(document.body, { subtree: true, attributeFilter: ["data-verify"], childList: true });
location.href = url;"""


@contextmanager
def open_chromium(*, as_shipped=False):
    """Unless `as_shipped`, it spends nothing on a window, or on optimising a Python that ends."""
    from playwright.sync_api import sync_playwright

    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--disable-sync",
        "--no-first-run",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    ]
    names = ["chromium", "chromium-browser", "google-chrome"]
    if not as_shipped:
        names.insert(0, "chromium-headless-shell")
        flags.append("--js-flags=--liftoff-only")
    with sync_playwright() as playwright:
        path = tool(*names, playwright.chromium.executable_path)
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        yield browser
        browser.close()


@contextmanager
def open_firefox():
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = tool("firefox-esr", "firefox")
    options.add_argument("--headless")
    for name, value in {
        "app.normandy.enabled": False,
        "app.update.enabled": False,
        "datareporting.healthreport.uploadEnabled": False,
        "datareporting.policy.dataSubmissionEnabled": False,
        "network.captive-portal-service.enabled": False,
        "network.connectivity-service.enabled": False,
        "network.dns.disabled": True,
        "network.proxy.type": 0,
        "services.settings.server": "data:,",
        "toolkit.telemetry.enabled": False,
    }.items():
        options.set_preference(name, value)
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    driver = webdriver.Firefox(options, webdriver.FirefoxService(tool("geckodriver")))
    try:
        yield driver
    finally:
        driver.quit()


@contextmanager
def _display():
    """An X server of our own, because WebKitGTK has no headless mode."""
    command = [tool("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield ":" + server.stdout.readline().strip()
        finally:
            server.terminate()


@contextmanager
def open_webkit():
    from selenium import webdriver

    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    program = tool("WebKitWebDriver")
    with _display() as display:
        environment = os.environ | {"DISPLAY": display, "WEBKIT_DISABLE_COMPOSITING_MODE": "1"}
        environment["JSC_useOMGJIT"] = "false"  # Optimising Python costs more than it saves here.
        service = webdriver.WebKitGTKService(program, env=environment)
        driver = webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service)
        try:
            yield driver
        finally:
            driver.quit()


def drop(page, selector, **files):
    """The verdict on files, given by name, that are dropped on an element."""
    script = """(target, files) => {
      const dataTransfer = new DataTransfer();
      for (const [name, text] of files) dataTransfer.items.add(new File([text], name));
      target.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
    }"""
    given = [list(file) for file in files.items()]
    return after(page, lambda: page.locator(selector).first.evaluate(script, given))


def paste(page, text):
    """The verdict once text has been given to the box."""
    page.get_by_label("Paste a link").fill(text)
    return after(page, page.get_by_role("button", name="Check", exact=True).click)


def hold(page, text):
    """Give the box something that cannot be checked by itself, such as a key."""
    page.get_by_label("Paste a link").fill(text)
    page.get_by_role("button", name="Check", exact=True).click()
    page.locator(".asking .held").wait_for()


def choose(page, *files):
    """The verdict on files that are picked."""
    return after(page, lambda: page.get_by_label("Choose files").set_input_files(files))


def verdict(page):
    banner = page.wait_for_selector(SETTLED, timeout=WAIT_SECONDS * 1000)
    return banner.get_attribute("data-verify")


def visit(page, url):
    """The verdict at a URL. Within one page, only the fragment changes and the runtime stays."""
    page.evaluate("document.getElementById('banner')?.removeAttribute('data-verify')")
    page.reload() if page.url == url else page.goto(url)
    return verdict(page)


def after(page, action):
    """The verdict of the check that an action starts."""
    page.evaluate("document.getElementById('banner').removeAttribute('data-verify')")
    action()
    return verdict(page)


class SlowHandler(PagesHandler):
    """Holds back each reply for the server's `delay`, and lists it in the server's `replies`."""

    def _send(self, status, body, *kind, **headers):
        asked = time.perf_counter()
        time.sleep(self.server.delay)
        path = self.path.removeprefix(self.server.prefix)
        self.server.replies.append(Reply(path, body, asked, time.perf_counter()))
        super()._send(status, body, *kind, **headers)


class Reply(NamedTuple):
    path: str
    body: bytes
    asked: float
    sent: float


def slow_pages(site):
    server = pages(site)
    server.RequestHandlerClass, server.replies, server.delay = SlowHandler, [], 0
    return server


def round_trips(replies):
    """The longest run of requests of which each reached the server after the last was answered.

    So one that waited for any of HTTP/1.1's six connections counts as one that waited for data.
    Replies have to be slow, or one could end before the next of its batch arrives.
    """
    run, free = 0, 0
    for reply in sorted(replies, key=lambda one: one.sent):
        if reply.asked >= free:
            run, free = run + 1, reply.sent
    return run


def shown_checks(page):
    items = page.locator("[data-check]").all()
    return {item.get_attribute("data-check"): item.get_attribute("data-status") for item in items}


def faults_of(page):
    """What axe finds, and any overflow, on a light desktop and a dark phone."""
    page.evaluate(AXE.read_text())
    faults = []
    for width, scheme in ((360, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        found = page.evaluate(VIOLATIONS)
        grave = (one for one in found if one["impact"] in ("serious", "critical"))
        faults += [(one["id"], one["nodes"][0]["html"]) for one in grave]
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append(("overflow", width))
    return faults


def fragment(**values):
    return "#" + "&".join(f"{name}={quote(str(value), safe='')}" for name, value in values.items())


def pages(site, prefix="/sub/path/"):
    return PagesServer(site, 0, prefix)
