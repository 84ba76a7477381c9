"""Uses the product as a program or a person does, knowing only what the manual says."""

import csv
import io
import re
import uuid
from urllib.parse import urljoin

import lxml.html
from django.test import Client

from runs.engine import agent, start
from tests.support.inline import drain

ORDER = {
    "order_id": "1042",
    "amount": 8420,
    "currency": "usd",
    "email": "customer@example.com",
    "items": [{"sku": "LAMP-1", "quantity": 2}],
}
STAGES = ["payment", "reservation", "notification"]
PASSWORD = "a long and unusual password"


def unique():
    return f"pinned-{uuid.uuid4().hex[:8]}"


def declared(function, **options):
    agent(name := unique(), **options)(function)
    return name


def finished(run):
    drain()
    run.refresh_from_db()
    return run


def ran(function, **options):
    return finished(start(declared(function, **options)))


def order(key=None, **changes):
    return start("fulfillment", key=key, input={**ORDER, **changes})


def has(found, **fields):
    assert {name: found[name] for name in fields} == fields


def rows(text):
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))


def bearing(token):
    return Client(headers={"Authorization": f"Bearer {token}"})


def links(client, path):
    """The address and the words of each link on a page."""
    page = lxml.html.fromstring(client.get(path).text)
    return [(urljoin(path, a.get("href")), a.text_content()) for a in page.xpath("//a[@href]")]


def link(client, path, words):
    return next(to for to, text in links(client, path) if re.search(words, text))


def entry_page(client, action, subject):
    found = links(client, f"/ledger/?action={action}&q={subject}")
    return [to for to, _ in found if re.fullmatch(r"/ledger/[\w-]*\d[\w-]*/", to)][-1]


def submit(client, path, **fields):
    """Fills in and sends the page's form that has these fields."""
    page = lxml.html.fromstring(client.get(path).text)
    form = next(form for form in page.forms if set(fields) <= set(form.inputs.keys()))
    return client.post(urljoin(path, form.action or ""), {**dict(form.form_values()), **fields})


def sign_in(client, name, password=PASSWORD):
    page = client.get("/").headers["Location"]
    return submit(client, page, username=name, password=password)
