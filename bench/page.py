"""The size of the HTML report, and how long it takes to become usable."""

import shutil
import statistics
from pathlib import Path

from playwright.sync_api import sync_playwright

from measure import HOTSTEP, MB, check, median_seconds, timed


def seconds_until_usable(browser, file):
    """Times opening the page, until its flame graph is drawn and has responded to a click."""
    tab = browser.new_page()

    def open_and_click():
        tab.goto(file.as_uri())
        tab.locator(".flame div").nth(1).click()
        tab.locator(".flame .above").first.wait_for()

    return timed(open_and_click)


def check_page(path):
    file = Path("report.html").resolve()
    (render_s,) = median_seconds([HOTSTEP, "report", path, "--format", "html", "-o", file], rounds=3)
    print(f"  its page takes {render_s:.2f} s to make")
    check("  MB in the page", file.stat().st_size / MB, at_most=10)
    if not shutil.which("chromium"):
        print("    not opened, for lack of Chromium")
        return
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        check(
            "  seconds until it is usable",
            statistics.median(seconds_until_usable(browser, file) for _ in range(3)),
            at_most=2,
        )
