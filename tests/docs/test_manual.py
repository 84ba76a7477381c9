import re

from checkpoints_site.environment import SiteSettings
from runs.conf import Settings
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / name).resolve() if name else page, anchor


def test_every_link_leads_to_its_page_and_heading():
    broken = [
        f"{page.name} links to {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {target for target, _ in links(index)} == {index, ROOT / "README.md"}


def test_every_page_that_the_source_names_is_there():
    sources = [path for app in ("ledger", "runs") for path in (ROOT / app).rglob("*.py")]
    named = {name for path in sources for name in re.findall(r"docs/\S+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    fields = [*Settings.model_fields, *SiteSettings.model_fields]
    settings = [f"CHECKPOINTS_{field.upper()}" for field in fields]
    assert [name for name in settings if f"`{name}`" not in manual] == []
