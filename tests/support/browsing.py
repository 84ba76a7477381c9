import re

from tests.support.waiting import until


def printed(server, pattern):
    return until(lambda: re.search(pattern, server.log.read_text()), pattern)[1]


def signed_in(browser, server, username, password, **options):
    page = browser.new_context(base_url=printed(server, r"is at (\S+)"), **options).new_page()
    page.goto("/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("/")
    return page


def width_of(page):
    """A page's text can be found before its stylesheet has come, and is then laid out otherwise."""
    page.wait_for_load_state()
    return page.evaluate("document.documentElement.scrollWidth")
