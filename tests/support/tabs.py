"""A page as a browser's tab holds it: its forms keep what they showed, however stale it grows."""

import lxml.html

from tests.support.ledger_pages import words


class Tab:
    def __init__(self, client, page):
        self.client = client
        self.page = client.get(page, follow=True) if isinstance(page, str) else page
        self.path = self.page.request["PATH_INFO"]
        self.html = lxml.html.fromstring(self.page.text)
        self.says = words(self.page)

    def press(self, label, typed=None):
        """Sends the form of the first button with that label, and gives the page that follows."""
        button = self.html.xpath("//button[normalize-space()=$label]", label=label)[0]
        form = next(button.iterancestors("form"))
        fields = dict(form.form_values()) | (typed or {})
        if button.get("name"):
            fields[button.get("name")] = button.get("value", "")
        return Tab(
            self.client, self.client.post(form.get("action", self.path), fields, follow=True)
        )

    def value(self, name):
        return self.html.xpath("//*[@name=$name]", name=name)[0].value

    @property
    def errors(self):
        """The lines at each field, and under "" those above them all."""
        return {
            each.get("id", "").removeprefix("id_").removesuffix("_error"): [li.text for li in each]
            for each in self.html.find_class("errorlist")
        }
