"""The explorer, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from servers import PATIENCE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="There is no chromium on the PATH.")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, timeout=1000 * PATIENCE)


@pytest.fixture
def visit(browser):
    """Any dialog, script error, breach of the policy or outside request fails the test."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(1000 * PATIENCE)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "status of 4" in line.text or faults.append(line.text))

    def open_page(server):
        page.on("request", lambda sent: sent.url.startswith(server.url) or faults.append(sent.url))
        page.goto(server.url)
        return page

    yield open_page
    page.close()
    assert not faults


def expect_list(page, rows):
    expect(page.locator("#list .what > small:first-of-type")).to_have_text(rows["item"])


def enter(page, field, text):
    page.fill(field, text)
    page.press(field, "Enter")


def test_pick_a_user_build_a_basket_and_see_why(visit, shop_server):
    page, model = visit(shop_server), shop_server.model
    expect_list(page, model.recommend("stranger"))

    enter(page, "#user", "C1001")
    rows = model.recommend("C1001")
    expect_list(page, rows)
    reasons = model.explain("C1001", rows[2].item)
    expect(page.locator("#list .why").nth(2)).to_contain_text(f"Because of {reasons[0].name}")
    page.locator("#list .what").nth(2).click()
    expect(page.locator("#reasons .what > small")).to_have_text(reasons["id"])
    alike = model.similar_items(rows[2].item, 5)
    expect(page.locator("#similar .what > small")).to_have_text(alike["id"])

    page.fill("#search", "nordic cake tin")
    expect(page.locator("#found li")).to_have_count(1)
    page.click("#found .add")
    (tin,) = shop_server.get("/items", q="nordic cake tin")["items"]
    changed = model.recommend("C1001", history=[tin["item"]])
    assert changed["item"] != rows["item"]
    expect_list(page, changed)
    expect(page.locator("#list .move").first).to_be_visible()

    enter(page, "#user", "")
    expect_list(page, model.recommend(history=[tin["item"]]))
    enter(page, "#filter", "range=Copper; price<20")
    expect_list(page, model.recommend(history=[tin["item"]], filters=["range=Copper", "price<20"]))
    enter(page, "#filter", "colour=red")
    expect(page.get_by_role("alert")).to_contain_text("no attribute 'colour'")

    enter(page, "#filter", "")
    page.click("#clear")
    page.click("#random")
    expect(page.locator("#about-user")).to_contain_text("Has ")
    expect_list(page, model.recommend(page.input_value("#user")))


def test_markup_in_names_and_ids_is_only_text(visit, shop_server):
    page, names = visit(shop_server), shop_server.model.data.catalog.names([0, 1])
    page.fill("#search", "<script>")
    expect(page.locator("#found li")).to_have_count(2)
    for name in names:
        page.locator("#found").get_by_label(f"Add {name} to the basket", exact=True).click()
    expect(page.locator("#basket li")).to_have_text([f"{name}×" for name in names])
    page.check("#seen")
    expect_list(page, shop_server.model.recommend(history=shop_server.items[:2], seen=True))
    expect(page.locator("#list")).to_contain_text("<script>")
    expect(page.locator("#reasons")).to_contain_text("<script>")
    enter(page, "#user", "<script>alert(3)</script>")
    expect(page.locator("#about-user")).to_contain_text("does not know")
    assert page.locator("body script, body img").count() == 0


def test_the_page_asks_for_the_token_and_keeps_64_bit_ids(visit, team_server):
    page, big = visit(team_server), str(2**62 + 1)
    enter(page, "#token", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not this server's token")
    expect(page.locator("#explorer")).to_be_hidden()
    enter(page, "#token", team_server.token)
    page.locator("#found").get_by_label(f"Add {big} to the basket").click()
    expect(page.locator("#source")).to_contain_text("basket")
    assert team_server.token not in page.url
