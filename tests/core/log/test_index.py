from collections import Counter
from hashlib import sha256

from capsulelog.system.loop import wait
from capsuleverify.gather.site import Site
from capsuleverify.log.index import SHARD_LINES


def test_a_long_walk_in_a_large_log_fetches_each_shard_once():
    full, fetched = (b"0" * 64 + b" 0\n") * SHARD_LINES, Counter()

    async def fetch(path, limit):
        fetched[path] += 1
        return full if path.count("/") < 3 else b""

    async def walk(index):
        for number in range(5000):
            await index.lines(sha256(b"%d" % number).hexdigest(), 1)

    wait(walk(Site(fetch).index))
    assert len(fetched) > 3000
    assert set(fetched.values()) == {1}
