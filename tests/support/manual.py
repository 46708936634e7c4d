"""Running the commands of a page of the manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT, warm

BLOCK = re.compile(r"<!-- run -->\n```(sh|python)\n(.*?)```", re.DOTALL)
GUIDE = ROOT / "docs" / "guide.md"


def follow(page, folder, **variables):
    """Run a page's marked blocks in order, in a new folder."""
    folder.mkdir()
    (programs := folder.with_suffix(".bin")).mkdir()
    warm.install(programs)
    path = os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.environ["PATH"]])
    languages, blocks = zip(*BLOCK.findall(page.read_text()), strict=True)
    command = ["bash", "-euo", "pipefail"] if set(languages) == {"sh"} else [sys.executable]
    done = subprocess.run(
        [*command, "-c", "".join(blocks)],
        cwd=folder,
        env=os.environ | {"PATH": path} | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
