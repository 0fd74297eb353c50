"""The dashboard in Chromium, on the real API and engine."""

import json
import re

from playwright.sync_api import expect

from tests.support.api import TOKEN, write_approvals

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"viewport": {"width": 375, "height": 700}}

PRICING = """
    from pathlib import Path

    import tpf


    def price(text: str) -> str:
        if not Path(__file__).with_name("rates").exists() and text != "free":
            raise tpf.PermanentError(f"No rate for {text}.")
        return text.upper()
"""

REVIEWS = """
    from collections.abc import Iterator
    from decimal import Decimal
    from pathlib import Path
    from typing import Literal

    from pydantic import BaseModel, Field

    import tpf


    class Order(BaseModel):
        id: int
        amount: Decimal


    class Share(BaseModel):
        account: str
        weight: float = 1.0


    class Approved(BaseModel):
        order: Order
        granted: Decimal = Field(gt=0)
        speed: Literal["slow", "fast"]
        notify: bool
        shares: list[Share] = []
        note: str | None = None
        extra: dict[str, int] = {}


    class Declined(BaseModel):
        reason: str


    Review = Approved | Declined


    def parse(file: Path) -> Iterator[Order]:
        yield from tpf.read_records(file, Order)
"""


def write_pipeline(project, code, steps, target=""):
    project.write("steps.py", code)
    (project / "inbox").mkdir()
    project.write(
        "pipeline.yaml",
        f"""
        appName: shop
        sources: {{inbox: {{provider: filesystem, location: {{root: ./inbox}}}}}}
        input: {{from: inbox}}
        steps: [{steps}]
        output: {{to: outbox}}
        publish: {{outbox: {{provider: filesystem, location: {{root: ./outbox}}, {target}}}}}
        """,
    )


def pricing(project, harness, files):
    write_pipeline(project, PRICING, "{name: Price, service: steps.price}")
    h = harness()
    for name, text in files.items():
        h.put(name, text)
    h.run()
    return h


def click(page, role, name):
    page.get_by_role(role, name=name, exact=True).click()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_find_a_failed_file_read_why_retry_it_and_see_it_succeed(project, harness, dashboard):
    h = pricing(project, harness, {"march.txt": "tea", "april.txt": "free"})
    page = dashboard(h)
    expect(page.get_by_role("link", name="1 Failed", exact=True)).to_be_visible()
    expect(page.get_by_text("1 succeeded", exact=True)).to_be_visible()

    page.keyboard.press("/")
    page.keyboard.type("marc\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    click(page, "link", "march.txt")
    expect(page.get_by_text("Stopped at Price")).to_be_visible()
    expect(page.get_by_text("No rate for tea.")).to_be_visible()

    project.write("rates", "")
    with h.working():
        click(page, "button", "Retry")
        expect(page.get_by_text("Succeeded", exact=True)).to_be_visible()
    expect(page.get_by_text("No rate for tea.")).to_be_hidden()
    expect(page.get_by_role("region", name="Outputs")).to_contain_text("march.txt")
    expect(page.get_by_role("region", name="Timeline")).to_contain_text("Publishing")
    expect(page.get_by_role("region", name="Lineage")).to_contain_text("The whole of march.txt")
    assert h.outputs()["march.txt"] == b"TEA"

    page.get_by_role("searchbox").fill("may.txt")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No execution matches")).to_be_visible()
    h.put("may.txt", "free")
    click(page, "button", "What happened to this file?")
    expect(page.get_by_role("region", name="Explanation")).to_contain_text("poll")


def test_bulk_operations_touch_only_what_is_chosen(project, harness, dashboard):
    h = pricing(project, harness, dict.fromkeys(["a1.txt", "a2.txt", "b1.txt", "b2.txt"], "tea"))
    page = dashboard(h)
    click(page, "button", "Pause")
    expect(page.get_by_text("Paused", exact=True)).to_be_visible()
    assert project.sql("SELECT paused FROM tpf.pipelines")[0][0]

    click(page, "link", "4 Failed")
    page.get_by_label("Select b1.txt").check()
    click(page, "button", "Cancel 1 selected")
    page.get_by_role("dialog").get_by_role("button", name="Cancel 1 selected").click()
    expect(page.locator("tbody tr")).to_have_count(3)

    page.goto("#/executions?status=FAILED&q=a")
    expect(page.locator("tbody tr")).to_have_count(2)
    click(page, "button", "Cancel all")
    page.keyboard.press("Escape")
    click(page, "button", "Retry all")
    page.get_by_role("dialog").get_by_role("button", name="Retry all").click()
    expect(page.get_by_text("Queued again: 2 executions.")).to_be_visible()
    assert {e.source_key: e.status for e in h.executions()} == {
        "a1.txt": "QUEUED",
        "a2.txt": "QUEUED",
        "b1.txt": "CANCELLED",
        "b2.txt": "FAILED",
    }


def test_answer_approvals_on_a_phone_with_every_digit_kept(project, harness, dashboard):
    steps = """{name: Parse, service: steps.parse},
            {name: Review, kind: await, output: steps.Review, timeout: PT1H,
            idempotency: {fields: [id]}, await: {transport: {type: interaction-api}}}"""
    write_pipeline(project, REVIEWS, steps, "payload: {format: jsonl}")
    h = harness()
    h.put("orders.csv", "id,amount\n9007199254740993,12345678901234567890.10\n2,5\n")
    h.run()
    page = dashboard(h, **PHONE)
    click(page, "link", "2 to answer")
    first = page.get_by_role("article").filter(has_text="9007199254740993")
    second = page.get_by_role("article").last

    first.get_by_label("Approved").check()
    first.get_by_label("Granted").fill("-1")
    first.get_by_label("Speed").select_option("fast")
    first.get_by_label("Notify").select_option("No")
    first.get_by_role("button", name="Add an item").click()
    first.get_by_label("Account").fill('a "b"')
    first.get_by_label("Extra").fill('{"n": 9007199254740995}')
    first.get_by_role("button", name="Send answer").click()
    expect(first.get_by_role("alert")).to_contain_text(re.compile("granted.*greater than 0"))
    assert not overflows(page)

    second.get_by_label("Declined").check()
    second.get_by_label("Reason").fill("Too small")
    page.keyboard.press("Enter")
    expect(page.get_by_role("article")).to_have_count(1)
    first.get_by_label("Granted").fill("0.100000000000000000010")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing to answer")).to_be_visible()

    replies = project.sql("SELECT reply FROM tpf.interactions ORDER BY position")
    approved = {
        "order": {"id": 9007199254740993, "amount": "12345678901234567890.10"},
        "granted": "0.100000000000000000010",
        "speed": "fast",
        "notify": False,
        "shares": [{"account": 'a "b"', "weight": 1.0}],
        "note": None,
        "extra": {"n": 9007199254740995},
    }
    expected = [{"Approved": approved}, {"Declined": {"reason": "Too small"}}]
    assert [json.loads(row[0]) for row in replies] == expected
    assert [execution.status for execution in h.run()] == ["SUCCEEDED"]


def test_file_names_cells_and_errors_stay_text(project, harness, dashboard):
    write_approvals(project)
    h = harness()
    name = f"{MARKUP}&#?{'w' * 120}\u202efdp.csv"
    shown = name.replace("\u202e", "\\u202e")
    h.put(name, f"id,amount\n{MARKUP}1,5\n{MARKUP}2,-5\n")
    h.put("bad.csv", f"id,amount\n1,{MARKUP}\n")
    h.run()
    page = dashboard(h, **PHONE)

    def check(*texts):
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main img").count() == 0
        assert not overflows(page)

    check("1 to answer")
    click(page, "link", "Executions")
    check(shown, f'"{MARKUP}"')
    click(page, "link", "bad.csv")
    check("Stopped", MARKUP)
    page.get_by_role("searchbox").fill(name)
    page.keyboard.press("Enter")
    click(page, "button", "What happened to this file?")
    check("Open its execution", shown)
    click(page, "link", shown)
    check(shown, f"={MARKUP}2 is negative", "Parked")
    click(page, "link", "Answer in the inbox")
    check(shown, f"{MARKUP}1")
    expect(page.get_by_label("Id", exact=True)).to_have_value(f"{MARKUP}1")


def test_signing_in_and_out_and_losing_the_server(project, harness, dashboard):
    page = dashboard(pricing(project, harness, {}), sign_in=False, color_scheme="dark")
    page.get_by_label("API token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not this server's token.")
    page.get_by_label("API token").fill(TOKEN)
    page.keyboard.press("Enter")
    click(page, "link", "Executions")
    page.reload()
    expect(page.get_by_text("No executions yet")).to_be_visible()

    page.context.set_offline(True)
    click(page, "link", "Inbox")
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached.")
    page.context.set_offline(False)
    page.goto("#/executions/nothing")
    expect(page.get_by_text("There is no such execution")).to_be_visible()

    click(page, "button", "Sign out")
    expect(page.get_by_label("API token")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0
