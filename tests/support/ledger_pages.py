"""Uses the ledger's pages as a person does: open the form, fill it in, press the button."""

import html
import re

from ledger.models import Entry


def entry_of(action="payment", subject="1042"):
    return Entry.objects.get(action=action, subject=subject)


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def markup(response):
    """The page without its template's indentation."""
    return " ".join(re.sub(r"(?<=>)\s*\n\s*|\s*\n\s*(?=<)", "", response.text).split())


def needs_a_person(client):
    response = client.get("/")
    return words(response).partition("Needs a person")[2].partition("Batches")[0]


class AmendmentForm:
    """The form behind the link of that name on an entry's page."""

    def __init__(self, client, entry, link):
        page = html.unescape(markup(client.get(entry.get_absolute_url())))
        found = re.search(rf'href="([^"]+)">{link}…', page)
        assert found, f"The entry's page doesn't offer {link!r}"
        self.client, self.url = client, found[1]
        opened = client.get(self.url)
        self.says = words(opened)
        self.fields = dict(re.findall(r'<input [^>]*name="(\w+)" value="([^"]*)"', opened.text))

    def save(self, **fields):
        given = {**self.fields, "reason": "Asked the provider", **fields}
        return self.client.post(self.url, given, follow=True)


def amend(client, entry, link, **fields):
    """Returns what the form said would follow."""
    form = AmendmentForm(client, entry, link)
    saved = form.save(**fields)
    assert "Recorded" in saved.text, words(saved)
    return form.says
