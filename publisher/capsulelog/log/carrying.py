"""Links for a private log, which must carry the texts that the log does not have.

A writer finds those in the batch at hand, in its recent batches, and last in the ledger, if it was
told where that is. It keeps none of them on the site, and none from one run to the next.
"""

import json
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from capsuleverify.capsule.class1 import check_loggable
from capsuleverify.inputs.batch import Batch
from capsuleverify.kernel.links import MAX_MEMBERS
from capsuleverify.log.enclosure import enclose
from capsuleverify.log.permalink import permalink
from capsuleverify.problems import TooLarge
from capsuleverify.strictjson import JsonObject
from capsuleverify.text import counted

from ..errors import CapsulelogError
from ..intake.inputs import Input
from ..reader.own_action import Joined, own_action
from ..reader.texts import Ledger, open_texts
from ..site.trails import StoredMembers
from ..system.loop import wait
from .outcome import Logged
from .state import State, undamaged

RECENT_BYTES = 32 * 1024 * 1024

_UNKNOWN = "so the reader will be told that the outcome is unknown"
_GIVE_TEXTS = "Name the ledger with --texts"
_NO_TEXT = f"the capsule's own text was not at hand, so nothing of it is shown. {_GIVE_TEXTS}"
_LACKS_TEXT = f"the text of another capsule of the trail was not at hand, {_UNKNOWN}. {_GIVE_TEXTS}"
_OTHER_ACTIONS = f"other actions are joined to it and left out, {_UNKNOWN}. See `link --help`"
_TOO_LARGE = f"the trail does not fit, {_UNKNOWN}. Send an evidence file, from `export`"


class KnownTexts:
    """The capsules that one writer can lay hands on."""

    def __init__(self, ledger: list[Input]) -> None:
        self.ledger = ledger
        """It is read when a text is nowhere else, and at most once for each batch."""
        self.trouble: str | None = None
        """Why the ledger could not be read for this batch."""
        self._batch = Batch()
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        self._recent_bytes = 0
        self._read: Ledger | None = None
        self._may_read, self._closing = True, ExitStack()

    def close(self) -> None:
        """Give back the disk that the ledger's copy takes."""
        self._read = None
        self._closing.close()

    @contextmanager
    def with_batch(self, batch: Batch) -> Iterator[None]:
        """Look in this batch first."""
        self._batch, self._may_read, self.trouble = batch, True, None
        try:
            yield
        finally:
            self._batch = Batch()

    def remember(self, batch: Batch) -> None:
        """Keep a batch's texts for later links, in place of the oldest."""
        for one in batch.candidates.values():
            if one.ok and one.capsule_id:
                self._recent_bytes += len(one.text) - len(self._recent.pop(one.capsule_id, b""))
                self._recent[one.capsule_id] = one.text
            while self._recent_bytes > RECENT_BYTES:
                self._recent_bytes -= len(self._recent.popitem(last=False)[1])

    def find(self, capsule_id: str) -> JsonObject | None:
        """The capsule that has this id."""
        given = self._batch.sound(capsule_id)
        if text := given.text if given else self._recent.get(capsule_id):
            capsule: JsonObject = json.loads(text)
            return capsule
        found = self._in_ledger(capsule_id)
        if found is None and self.ledger and self._may_read:
            self._may_read = False
            self.close()
            try:
                self._read = self._closing.enter_context(open_texts(self.ledger))
            except CapsulelogError as error:  # The append is done, and must not seem to fail.
                self.trouble = f"the texts for links could not be read: {error}"
            return self._in_ledger(capsule_id)
        return found

    def _in_ledger(self, capsule_id: str) -> JsonObject | None:
        capsules = (text.capsule for text in self._read.find([capsule_id])) if self._read else ()
        return next((capsule for capsule in capsules if check_loggable(capsule).ok), None)


class Carrier:
    """Makes the links for one state of the log, and notes which of them fall short."""

    def __init__(self, state: State, texts: KnownTexts) -> None:
        self._state, self._texts = state, texts
        self._stored = StoredMembers(state.storage, state.tree.size, (), bundles=32)
        self._group: dict[str, Joined] = {}
        """The last one read. The next capsule is often in it too."""
        self._tangled: set[str] = set()
        self._short: dict[str, dict[str, None]] = {}
        """For each way of falling short, the capsules whose links do."""

    def fill(self, logged: Logged) -> Logged:
        """With what the log alone cannot give: the action's id, and a link that shows it."""
        capsule = self._texts.find(logged.capsule_id)
        action_id = capsule["action_id"] if capsule else None
        return logged._replace(action_id=action_id, permalink=self.link(logged.capsule_id))

    def link(self, capsule_id: str) -> str:
        """With the capsules of its action that are logged so far, and those of no other."""
        settings = self._state.settings
        return permalink(settings.home, capsule_id, settings.vkey, self._enclosure(capsule_id))

    def _enclosure(self, capsule_id: str) -> str:
        if (capsule := self._texts.find(capsule_id)) is None:
            self._note(_NO_TEXT, capsule_id)
            return ""
        if (joined := self._joined_to(capsule_id)) is not None:
            own = own_action(capsule_id, joined).capsules
            with suppress(TooLarge):
                show = enclose(own.values())
                if any(one.capsule is None for one in joined.values()):
                    self._note(_LACKS_TEXT, capsule_id)
                elif joined.keys() - own.keys():
                    self._note(_OTHER_ACTIONS, capsule_id)
                return show
        self._note(_TOO_LARGE, capsule_id)
        with suppress(TooLarge):
            return enclose([capsule])
        return ""

    def _joined_to(self, capsule_id: str) -> dict[str, Joined] | None:
        """In log order, with the capsule itself. None if they are more than a reader would read."""
        if capsule_id in self._group:
            return self._group
        names = [capsule_id]

        def too_far(name: str, entries: int) -> bool:
            return name in self._tangled or entries > MAX_MEMBERS

        with undamaged(self._state.storage):
            found = wait(self._stored.walk(names, too_far))
        if found is None:
            self._tangled.update(names)
            return None
        signers: dict[str, list[bytes]] = {}
        for _, member in sorted(found.items()):
            signers.setdefault(member.capsule_id, []).extend(map(bytes.fromhex, member.signers))
        signers.setdefault(capsule_id, [])  # It may not be logged yet.
        self._group = {name: Joined(self._texts.find(name), its) for name, its in signers.items()}
        return self._group

    def _note(self, how: str, capsule_id: str) -> None:
        self._short.setdefault(how, {})[capsule_id] = None

    def warnings(self) -> list[str]:
        """A line for each way in which some links fall short."""
        lines = [
            f"in {counted(len(ids), 'link')}, starting with that of {next(iter(ids))}, {how}"
            for how, ids in self._short.items()
        ]
        return [*lines, self._texts.trouble] if self._texts.trouble else lines
