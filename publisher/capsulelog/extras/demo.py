"""A sample log with a witness, and a private log, on loopback. All that they hold is made up."""

import shlex
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from capsuleverify.capsule.canonical import jcs
from capsuleverify.log.permalink import page_path, permalink

from .. import keys
from ..errors import CapsulelogError
from ..log.commands import init, publish
from ..log.links import link
from ..log.notices import add_producer
from ..witness.cosign import cosign
from ..witness.mirror import mirror
from .sample import private_sample, sample
from .server import PagesServer

_QUESTION = "--finding effect_after_refusal"
_PAYMENTS = "--effect send_payment --on Invoice=input.reference --compare Amount=input.amount"


def run_demo(
    directory: Path | None, port: int | None, browser: bool, say: Callable[[str], None]
) -> None:
    """Build the sample logs and the witness, and serve them until Ctrl-C."""
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        home = directory or Path(stack.enter_context(TemporaryDirectory(prefix="capsulelog-")))
        site, copy, key, policy = (home / name for name in ("site", "witness", "log.key", "policy"))
        if directory and directory.exists() and any(directory.iterdir()):
            raise CapsulelogError(f"{directory} is not empty")
        log = stack.enter_context(PagesServer(site, port or 0, "/demo/"))
        witness = stack.enter_context(PagesServer(copy, 0))
        private = stack.enter_context(PagesServer(home / "private", 0, "/private/"))
        for server in (log, witness, private):  # Whatever signs asks the log's own address first.
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)

        vkey = init(site, log.url, key=key, title="Example Foods agent log")
        made = sample(datetime.now(UTC), values := home / "values")
        (books := home / "books.csv").write_text(made.books, encoding="utf-8")
        for name, signer, agents in made.producers:
            add_producer(site, signer.public.hex(), name=name, agents=agents, key=key)
        for name, capsules in (("agents.jsonl", made.agents), ("desk.jsonl", made.desk)):
            (home / name).write_bytes(b"".join(jcs(capsule) + b"\n" for capsule in capsules))
            publish(site, home / name, key=key)
        witness_vkey = keys.witness_key("witness.example", home / "witness.key")
        mirror(site, copy, log_key=vkey, witness_key=home / "witness.key")
        rules = f"log {vkey}\nwitness example {witness_vkey} {witness.url}\nquorum example\n"
        policy.write_text(rules, encoding="utf-8")
        cosign(site, policy)

        shown, count = made.agents[-1]["capsule_id"], len(made.agents) + len(made.desk)
        witnessed = f"{log.url}{page_path(shown)}#policy={quote(rules, safe='')}"
        say(f"A sample log of {count} capsules is at {log.url}, with its files in {home}")
        say(f"A permalink: {permalink(log.url, shown, vkey)}")
        say(f"The same, with a policy that requires the witness: {witnessed}")
        question = f"explore/index.html#finding=effect_after_refusal&key={quote(vkey, safe='')}"
        say(f"What ran after a human refused it? {log.url}{question}")
        say(f"The same here: capsulelog query {log.url} --log-key {vkey} {_QUESTION}")
        compared = shlex.join([str(books), "--log-key", vkey, "--values", str(values)])
        say(f"Do the books agree? capsulelog reconcile {log.url} {compared} {_PAYMENTS}")
        _show_private_log(home, private.url, say)
        say("Press Ctrl-C to stop.")
        if browser:
            threading.Thread(target=webbrowser.open, args=[witnessed], daemon=True).start()
        while True:
            time.sleep(60)


def _show_private_log(home: Path, url: str, say: Callable[[str], None]) -> None:
    site, key = home / "private", home / "private.key"
    ledger, values = home / "refunds.jsonl", home / "refund-values"
    vkey = init(site, url, key=key, title="Example Foods refunds", private=True)
    capsules = private_sample(datetime.now(UTC), values)
    ledger.write_bytes(b"".join(jcs(capsule) + b"\n" for capsule in capsules))
    publish(site, ledger, key=key)
    customers = link(site, capsules[-1]["capsule_id"], texts=ledger, values=values)
    say(f"A private log, which shows no capsule's text, is at {url}")
    say(f"A customer's link to their own refund, with its amount: {customers}")
    texts = shlex.quote(str(ledger))
    say(f"For an auditor with its ledger: capsulelog query {url} --log-key {vkey} --texts {texts}")
