"""The system's Chromium, on the dashboard of a harness's node."""

import pytest

from tests.support.api import TOKEN
from tests.support.machine import require_program

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


# Not for the session: while Playwright runs, no other event loop can on this thread.
@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    program = require_program("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def dashboard(chromium, api):
    """`dashboard(h)` gives a page that is signed in. The test fails if a script throws, the policy
    is broken, a request goes elsewhere or the token shows in an address."""
    contexts, faults = [], []

    def visit(h, *, sign_in=True, **options):
        url = str(api(h).base_url).rstrip("/") + "/"
        contexts.append(chromium.new_context(base_url=url, **options))
        page = contexts[-1].new_page()

        def on_request(request):
            if not request.url.startswith(url) or TOKEN in request.url + page.url:
                faults.append(request.url)

        def on_console(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                faults.append(message.text)

        page.on("request", on_request)
        page.on("console", on_console)
        page.on("pageerror", faults.append)
        page.goto(url)
        if sign_in:
            page.get_by_label("API token").fill(TOKEN)
            page.keyboard.press("Enter")
            page.get_by_role("heading", name="Pipelines").wait_for()
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
