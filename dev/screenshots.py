"""Takes the manual's pictures, of the demo and of the tutorial's report: python -m dev.screenshots"""

import subprocess
import sys
import tempfile
from pathlib import Path

from dev.harness import ROOT, endpoints_in, eventually, process
from tests.web.chromium import chromium, new_page, press

PICTURES = ROOT / "docs" / "pictures"
_STORY_SECONDS = 900


def _answers(page, url):
    page.goto(f"{url}/answers?search=carrier")
    page.keyboard.press("j")
    page.screenshot(path=PICTURES / "answers.png")
    page.goto(f"{url}/label")
    page.get_by_label("Your name").fill("Visitor")
    press(page, ["Enter"])
    while page.locator(".said").count() and not page.locator(".said :is(table, li)").count():
        press(page, "s")
    page.keyboard.press("j")
    page.screenshot(path=PICTURES / "labelling.png")


def main() -> None:
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        log, table, report = (Path(name, each) for each in ("demo.log", "log.csv", "report.html"))
        page = new_page(browser, viewport={"width": 1280, "height": 880})
        with process("demo", "--stay", "--listen", "127.0.0.1:0", log=log, real_judges=True):
            url = endpoints_in(log).url
            eventually(lambda: "The end" in log.read_text(), _STORY_SECONDS)
            page.goto(f"{url}/?window=24h")
            page.screenshot(path=PICTURES / "overview.png")
            page.locator("#incidents a").first.click()
            page.screenshot(path=PICTURES / "incident.png")
            _answers(page, url)
        table.write_bytes(subprocess.check_output([sys.executable, ROOT / "examples" / "shop.py", "log"]))
        with process(
            "inspect", table, "--profile", "fast", "--html", report, log=log, real_judges=True
        ) as child:
            if child.wait():
                sys.exit(log.read_text())
        page.goto(report.as_uri())
        page.screenshot(path=PICTURES / "report.png")


if __name__ == "__main__":
    main()
