"""A real Chromium that reaches nothing but the daemon."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.brokers import require

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE = 90_000
PHONE, DESK = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
# Whatever is wider than the screen, or can only be read by scrolling sideways.
TOO_WIDE = """() => [...document.querySelectorAll("html, :has(> table), .exchange, .passages")]
    .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.innerText.slice(0, 60))"""


@contextmanager
def chromium():
    """Start it after `pages_alone`, whose event loop cannot start inside Playwright's."""
    require("chromium")
    expect.set_options(timeout=PATIENCE)
    with (
        sync_playwright() as playwright,
        closing(
            playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        ) as browser,
    ):
        yield browser


def new_page(browser, **options):
    """A page with cookies of its own."""
    context = browser.new_context(**options)
    context.set_default_timeout(PATIENCE)
    return context.new_page()


def named_page(browser, url, name, **options):
    """That of someone who has given their name."""
    page = new_page(browser, **options)
    page.context.add_cookies([{"name": "rag_monitor_annotator", "value": name, "url": url}])
    return page


def press(page, keys):
    """The last key leads to the next event."""
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)
