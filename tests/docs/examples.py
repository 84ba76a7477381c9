"""Runs the manual's examples as they are printed."""

import re
import subprocess
import sys
from types import ModuleType

from tests.support.processes import PROGRAM, ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert found, f"{page} has no example in {language}"
    return found


def how_to(name, **given):
    """Runs the Python blocks of docs/how-to/NAME.md as one module, with `given` in scope."""
    module = sys.modules[f"how_to_{name}"] = ModuleType(f"how_to_{name}")
    vars(module).update(given)
    for block in blocks(f"how-to/{name}.md", "python"):
        exec(compile(block, f"{name}.md", "exec"), vars(module))
    return module


def commands(name):
    return blocks(f"how-to/{name}.md", "sh")


def shell(reader, script, *, status=0):
    """Runs it in the folder and the environment of `reader`, which is a `Processes`."""
    ran = subprocess.run(
        ["bash", "-ec", f'checkpoints() {{ {" ".join(PROGRAM)} "$@"; }}\n{script}'],
        env=reader.env,
        cwd=reader.folder,
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert ran.returncode == status, ran.stdout + ran.stderr
    return ran
