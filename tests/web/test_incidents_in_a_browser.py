"""Someone on call goes from the Overview to the culprit's answers, at a desk and on a phone."""

import pytest
from playwright.sync_api import expect

from tests.web.chromium import new_page
from tests.web.test_incidents import CUSTOMER, client, stored  # noqa: F401

pytestmark = pytest.mark.slow
OVERFLOWING = """[document.documentElement, ...document.querySelectorAll('.scroll')]
    .filter(each => each.scrollWidth > each.clientWidth).map(each => each.innerText.slice(0, 40))"""


@pytest.mark.parametrize("width", [1280, 360])
def test_two_clicks_lead_from_the_top_line_to_the_suspects_answers(browser, client, width):  # noqa: F811
    page, complaints = new_page(browser, viewport={"width": width, "height": 700}), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.goto(f"{client.url}/?app=shop")
    expect(page.locator("#answer_faithfulness .release text")).to_have_text("v2")
    assert page.evaluate(OVERFLOWING) == []

    page.goto(f"{client.url}/?app=bank")
    expect(page.get_by_role("heading", name="bank is falling")).to_be_in_viewport(ratio=1)
    assert page.evaluate(OVERFLOWING) == []
    page.get_by_role("link", name="See the incident").click()
    suspect = page.locator(".suspect a")
    expect(suspect).to_have_text(CUSTOMER)
    expect(suspect).to_be_in_viewport()
    assert page.evaluate(OVERFLOWING) == []
    suspect.click()
    expect(page.locator("[name=segment]")).to_have_value(f"customer={CUSTOMER}")
    assert complaints == []
