"""One log through five years of what happens to logs. Its first day still verifies."""

import json
import time
from unittest import mock

import pytest

import capsulelog
from capsulelog.keys import Signer
from capsuleverify.log.permalink import permalink
from support import cli_json
from support.browser import choose, hold, pages, visit
from support.logs import Log, another_machine, capsule

FIRST_DAY, YEAR = 1_893_499_200, 365 * 86400  # 1 January 2030
ORDERS, BILLING, REFUNDS = (Signer(bytes([n]) * 32) for n in (1, 2, 3))


class Life:
    """The operator, and a witness that is given the key once and mirrors after every change."""

    def __init__(self, home):
        self.log, self.home, self.mirror = Log(home), home, home / "mirror"
        self.first_key, self.now = self.log.vkey, FIRST_DAY
        self.witness = capsulelog.witness_key("witness.example", home / "witness.key")

    def clock(self):
        return self.now

    def followed(self, years=0):
        result = capsulelog.mirror(
            self.log.site,
            self.mirror,
            log_key=self.first_key,
            witness_key=self.home / "witness.key",
            accept_withheld=True,
        )
        assert result, result.reason
        assert result.details["log"]["vkey"] == self.log.vkey
        self.now += years * YEAR

    def register(self, producer, name):
        capsulelog.add_producer(self.log.site, producer.public.hex(), name=name, key=self.log.key)

    def live(self):
        log = self.log
        self.first = capsule(by=ORDERS)
        self.link = log.add(self.first).details["permalink"]
        self.kept = log.keep_checkpoint()
        capsulelog.export(0, self.home / "first-day", log=log.site, log_key=self.first_key)
        self.followed()

        capsulelog.recovery_key(log.site, self.home / "recovery.key", key=log.key)
        self.register(ORDERS, "Orders")
        self.register(BILLING, "Billing")
        self.erased, self.doubted = capsule(by=ORDERS), capsule(by=BILLING)
        log.add(self.erased, self.doubted)
        self.followed(years=1)

        capsulelog.withhold(log.site, self.erased["capsule_id"], reason="Erasure", key=log.key)
        self.followed(years=1)

        log.rotate("second.key")
        log.add(capsule(by=ORDERS, parent=self.first))
        self.followed(years=1)

        log.key.unlink()
        with another_machine():
            log.rotate("third.key", recovery_key=self.home / "recovery.key")
        self.followed(years=1)

        capsulelog.rebuild(log.site, address="https://bucket.example/log")
        self.moved = log.add(capsule(by=ORDERS)).details["permalink"]
        self.followed(years=1)

        capsulelog.retire_producer(log.site, BILLING.public.hex(), compromised=True, key=log.key)
        self.register(REFUNDS, "Refunds")
        log.add(capsule(by=REFUNDS))
        self.followed()


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    life = Life(tmp_path_factory.mktemp("life"))
    with mock.patch.object(time, "time", life.clock):
        life.live()
    return life


def at(server, link):
    """A link from any of the log's addresses, at a server on loopback."""
    return server.url + link[link.index("/c/") + 1 :]


def test_on_the_command_line(life, serve):
    log, first = life.log, ["--log-key", life.first_key]
    for site in (log.site, next(life.mirror.glob("*/checkpoint")).parent):
        result = cli_json("verify", at(serve(pages(site)), life.link), "--since", life.kept)
        assert result["verdict"] == "verified", result["reason"]
        assert [change["recovered"] for change in result["handovers"]] == [False, True]
        assert result["producers"][0]["name"] == "Orders"
    assert cli_json("verify", life.home / "first-day" / "evidence.json", *first)["reason"] == ""

    assert life.moved.startswith("https://bucket.example/log/c/")
    assert log.verify(life.first)
    assert "taken down on 2031-01-01" in log.verify(life.erased).reason
    assert "declared compromised on 2034-12-31" in log.verify(life.doubted).reason
    assert "compromised" in log.audit(accept_withheld=True).reason
    own = [producer.public.hex() for producer in (ORDERS, BILLING, REFUNDS)]
    assert log.audit(log_key=life.first_key, accept_withheld=True, producer_keys=own)

    host = serve(pages(life.mirror, "/")).url
    policy = f"log {life.first_key}\nwitness w {life.witness} {host}\nquorum w\n"
    (life.home / "policy").write_text(policy)
    assert log.verify(life.first, policy=life.home / "policy")


def test_in_the_browser(life, serve, page):
    server = serve(pages(life.log.site))
    assert visit(page, at(server, life.link)) == "verified"
    assert all(
        words in page.inner_text("main")
        for words in ("key changed on 2032-12-31", "2032-01-01", "Orders")
    )

    erased = permalink("https://log.example/agents", life.erased["capsule_id"], life.first_key)
    assert visit(page, at(server, erased)) == "incomplete"
    assert all(words in page.inner_text("main") for words in ("Erasure", "2031-01-01"))

    # A reader who saved the first key is not alarmed by a link with the third.
    memory = json.loads(page.evaluate("Object.values(localStorage)[0]"))
    memory["saved"] = {server.url: life.first_key}
    page.evaluate("text => localStorage.setItem(localStorage.key(0), text)", json.dumps(memory))
    assert visit(page, at(server, life.moved)) == "verified"
    assert "NOT the key" not in page.inner_text("main")

    page.goto(server.url + "verify/")
    hold(page, life.first_key)
    assert choose(page, life.home / "first-day" / "evidence.json") == "verified"

    page.goto(server.url)
    history = page.inner_text("#history")
    assert all(words in history for words in (life.first_key, "Billing", "compromised", "Erasure"))
