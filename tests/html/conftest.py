import shutil
import textwrap

import pytest

from support import hotstep


@pytest.fixture(scope="session")
def record(tmp_path_factory, preloaded_environment):
    def run(source, *options, preloaded=True):
        folder = tmp_path_factory.mktemp("job")
        (folder / "train.py").write_text(textwrap.dedent(source))
        env = {"VIRTUAL_ENV": str(preloaded_environment)} if preloaded else {}
        done = hotstep("run", "-o", "run", *options, "train.py", cwd=folder, env=env)
        assert "Full report: run/report.html" in done.stderr
        return folder / "run"

    return run


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("the page is not tested, for lack of Chromium; Debian's package is chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens some HTML at a laptop's width. The test fails on any message in the console, dialog or request."""
    complaints, page = [], browser.new_page(viewport={"width": 1280, "height": 720})
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("dialog", complaints.append)
    page.on("request", lambda request: request.url.endswith("/page.html") or complaints.append(request.url))

    def show(html):
        (tmp_path / "page.html").write_text(html)
        page.goto((tmp_path / "page.html").as_uri())
        page.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))"
        )
        return page

    yield show
    page.close()
    assert complaints == []
