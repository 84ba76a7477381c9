"""A button as a browser holds it: with the fields of its form as they were when it was shown."""

from urllib.parse import urljoin

from lxml import html

from tests.support.ledger_pages import words


class Button:
    def __init__(self, client, address, label):
        page = html.fromstring(client.get(address).text)
        buttons = page.xpath("//form//button[not(@disabled)]")
        found = [each for each in buttons if " ".join(each.text_content().split()) == label]
        assert found, f"{address} has no button {label!r}"
        button, form = found[0], next(found[0].iterancestors("form"))
        self.client, self.method = client, form.method.lower()
        self.address = urljoin(address, button.get("formaction") or form.get("action") or "")
        self.fields = dict(form.form_values())
        if button.get("name"):
            self.fields[button.get("name")] = button.get("value", "")

    def send(self, **typed):
        return getattr(self.client, self.method)(self.address, self.fields | typed, follow=True)

    def press(self, **typed):
        return words(self.send(**typed))
