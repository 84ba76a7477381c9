"""Opens a page and presses its buttons as a browser does: with every field, and CSRF checked."""

import copy

import lxml.html
from django.contrib.auth.models import User
from django.test import Client

from checkpoints_site.roles import give_role
from tests.support.ledger_pages import words
from tests.support.threads import at_once

PASSWORD = "a long pass phrase"


class Form:
    """A form as it was shown. Pressing it again is a second click, or Back, or an old tab."""

    def __init__(self, client, element, here, button=None):
        chosen = {} if button is None else button.attrib
        self.client, self.method, self.fields = client, element.method.lower(), {}
        self.url = chosen.get("formaction") or element.get("action") or here
        for name, value in element.form_values():
            self.fields.setdefault(name, []).append(value)
        if "name" in chosen:
            self.fields[chosen["name"]] = chosen.get("value", "")

    def fill(self, **typed):
        """None unticks a box."""
        self.fields = {
            name: value for name, value in (self.fields | typed).items() if value is not None
        }
        return self

    def press(self, client=None, follow=True):
        return getattr(client or self.client, self.method)(self.url, self.fields, follow=follow)

    def press_at_once(self, count=2):
        """Each request leaves with the cookies that the browser had before any was answered."""
        clients = [Client(enforce_csrf_checks=True) for _ in range(count)]
        for each in clients:
            each.cookies = copy.deepcopy(self.client.cookies)
        return at_once(count, lambda: self.press(clients.pop()))


class Tab:
    """A page as a browser's tab holds it, however stale it grows."""

    def __init__(self, client, page):
        self.client = client
        self.page = client.get(page, follow=True) if isinstance(page, str) else page
        self.path = self.page.request["PATH_INFO"]
        self.html = lxml.html.fromstring(self.page.text)
        self.says = words(self.page)

    def form(self, label):
        """As the first button with that label would send it."""
        button = self.html.xpath("//form//button[normalize-space()=$label]", label=label)[0]
        return Form(self.client, next(button.iterancestors("form")), address_of(self.page), button)

    def press(self, label, typed=None):
        return Tab(self.client, self.form(label).fill(**typed or {}).press())

    def value(self, name):
        return self.html.xpath("//*[@name=$name]", name=name)[0].value

    @property
    def errors(self):
        """The lines at each field, and under "" those above them all."""
        return {
            each.get("id", "").removeprefix("id_").removesuffix("_error"): [li.text for li in each]
            for each in self.html.find_class("errorlist")
        }


class Button:
    """One button of a tab, to press now or later."""

    def __init__(self, client, address, label):
        self.tab, self.label = Tab(client, address), label

    def send(self, **typed):
        return self.tab.form(self.label).fill(**typed).press()

    def press(self, **typed):
        return words(self.send(**typed))


def address_of(response):
    return response.wsgi_request.get_full_path()


def forms_in(response, button=""):
    return [
        Form(response.client, element, address_of(response))
        for element in lxml.html.fromstring(response.text).forms
        if element.method == "POST"
        and any(button in each.text_content() for each in element.iter("button"))
    ]


def form_in(response, button):
    (form,) = forms_in(response, button)
    return form


def notices(response):
    """What the page says of the press that led to it."""
    found = lxml.html.fromstring(response.text).xpath("//main/p[@role='status']")
    return " ".join(" ".join(each.text_content() for each in found).split())


def errors(response, field):
    found = lxml.html.fromstring(response.text).xpath(f"//*[@id='id_{field}_error']")
    return " ".join(each.text_content() for each in found)


def sign_in(page, name, password=PASSWORD):
    return form_in(page, "Sign in").fill(username=name, password=password).press()


def signed_in(role, name=None):
    user, new = User.objects.get_or_create(username=name or role)
    if new:
        user.set_password(PASSWORD)
        user.save()
        give_role(user, role)
    client = Client(enforce_csrf_checks=True)
    assert address_of(sign_in(client.get("/sign-in/"), user.username)) == "/"
    return client
