import re
import sys
from types import ModuleType

from tests.support.processes import ROOT


def how_to(name, **given):
    """Runs the Python blocks of docs/how-to/NAME.md as one module, with `given` in scope."""
    path = ROOT / "docs/how-to" / f"{name}.md"
    blocks = re.findall(r"^```python\n(.*?)^```", path.read_text(), re.MULTILINE | re.DOTALL)
    assert blocks, f"{path} has no example"
    module = sys.modules[f"how_to_{name}"] = ModuleType(f"how_to_{name}")
    vars(module).update(given)
    for block in blocks:
        exec(compile(block, path, "exec"), vars(module))
    return module
