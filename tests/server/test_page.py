"""The explorer, in headless Chromium, at the widths of a desktop and of a phone."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from servers import PATIENCE, eventually
from toy_models import ranking_in_order
from trained_models import history_of

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="There is no chromium on the PATH.")

DESKTOP, PHONE = 1360, 390
USER, OTHER = "C1001", "C1002"
at_both_widths = pytest.mark.parametrize("width", [DESKTOP, PHONE])


@pytest.fixture(scope="module")
def page():
    """One page for all tests, because opening one takes longer than most of them."""
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.clock.install()
        yield page


@pytest.fixture
def visit(page):
    """Any dialog, script error, breach of the policy or outside request fails the test."""
    faults, urls = [], []
    listeners = {
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "pageerror": lambda error: faults.append(error),
        "console": lambda line: "Failed to load resource" in line.text or faults.append(line.text),
        "request": lambda sent: sent.url.startswith(urls[0]) or faults.append(sent.url),
    }

    def open_page(server, state="", width=DESKTOP):
        urls.append(server.url)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(f"{server.url}#{state}")

    for event, listener in listeners.items():
        page.on(event, listener)
    yield open_page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    page.goto("about:blank")
    page.unroute_all(behavior="ignoreErrors")
    assert not faults


def expect_ids(page, panel, ids):
    """The panel has loaded, and has just these items."""
    page.wait_for_function(
        """([panel, ids]) => document.querySelector(`${panel}[aria-busy=false]`) &&
        [...document.querySelectorAll(`${panel} li > .open`)].map(b => b.value).join() === ids""",
        arg=[panel, ",".join(map(str, ids))],
    )


def expect_list(page, rows):
    expect_ids(page, "#list", rows["item"])


def enter(page, field, text):
    page.fill(field, text)
    page.press(field, "Enter")


def go_to(page, tab):
    if page.is_visible("#tabs"):
        page.click(f"#tabs [value='{tab}']")


def add_rule(page, kind, attribute, value=None, amount=None):
    if not page.is_visible("#kind"):
        page.click("#rules summary")
    page.select_option("#kind", kind)
    page.select_option("#attribute", attribute)
    if amount is not None:
        page.fill("#amount", str(amount))
    page.click(f"#values .choice[value='{value}']" if value else "#rule button")


@at_both_widths
def test_a_merchandiser_tries_a_cart_rules_and_an_audience(page, visit, shop_server, width):
    visit(shop_server, width=width)
    model = shop_server.model
    expect_list(page, model.recommend("stranger"))
    enter(page, "#user", USER)
    expect_list(page, rows := model.recommend(USER))
    main_reason = model.explain(USER, rows[2].item).reasons[0]
    expect(page.locator("#list .why").nth(2)).to_have_text(main_reason.text)
    expect(page.locator("#list .facts").first).to_contain_text(
        f"{rows[0].item} · {rows[0].name.split()[0]} · price"
    )

    go_to(page, "catalogue")
    page.fill("#search", "nordic, cake-tin")
    (tin,) = [each["item"] for each in shop_server.get("/items", q="nordic cake tin")["items"]]
    expect_ids(page, "#found", [tin])
    page.click("#found .cart")
    go_to(page, "")
    expect_list(page, rows := model.recommend(USER, cart=[tin]))
    expect(page.locator("#list .move").first).to_be_visible()

    page.click("#list .deny >> nth=0")
    add_rule(page, "never", "range", "Pastel")
    add_rule(page, "to", "price", amount=40)
    add_rule(page, "boost", "range", "Copper", amount=2)
    add_rule(page, "cap", "range", amount=3)
    rules = {
        "deny": [rows[0].item],
        "filters": ["range!=Pastel", "price<=40"],
        "boost": {"range=Copper": 2},
        "max_per": {"range": 3},
    }
    expect_list(page, rows := model.recommend(USER, cart=[tin], **rules))
    expect(page.locator("#list .boosted")).to_have_count(3)

    page.click("#list .open >> nth=1")
    reasons = model.explain(USER, item := rows[1].item, cart=[tin]).reasons
    expect(page.locator("#reasons li:has(.share) p")).to_have_text([r.text for r in reasons])
    expect(page.locator("#facts h2")).to_be_in_viewport()
    expect_ids(page, "#similar", model.similar_items(item, 4, **rules)["id"])
    expect(page.locator("#audience .choice")).to_have_text(model.audience(item, 12)["id"])
    page.check("#prospects")
    audience = model.audience(item, 12, seen=False)["id"]
    expect(page.locator("#audience .choice")).to_have_text(audience)
    page.click("#audience .choice >> nth=0")
    page.click("#clear")
    expect_list(page, model.recommend(audience[0]))


def test_the_address_holds_the_state_and_any_item_opens(page, visit, shop_server):
    visit(shop_server, f"user={USER}&history=P110&filters=price%3C20&popularity=-0.5&seen=true")
    options = {"history": ["P110"], "filters": "price<20", "popularity": -0.5, "seen": True}
    expect_list(page, rows := shop_server.model.recommend(USER, **options))
    for panel in ("#history", "#found", "#similar", "#chips"):
        opener = page.locator(f"{panel} .open").last
        item = opener.get_attribute("value")
        opener.click()
        expect(page.locator("#facts dd").first).to_have_text(item)
    page.click("#facts .allow")
    expect_ids(page, "#list", ["P110"])
    expect(page.locator("#list")).to_contain_text("The rules leave only 1 item")
    page.reload()
    expect_ids(page, "#list", ["P110"])
    expect(page.locator("#facts .allow")).to_have_attribute("aria-pressed", "true")
    page.go_back()
    expect_list(page, rows)
    expect(page.locator("#user")).to_have_value(USER)

    page.click("#history .more")
    expect(page.locator("#history li")).to_have_count(len(history_of(shop_server.model, USER)))
    page.click("#found .more")
    expect(page.locator("#found li")).to_have_count(12)
    page.click("#clear")
    page.click("#random")
    expect(page.locator("#user")).not_to_have_value(USER)


def test_new_and_blocked_items_are_marked_and_a_new_one_can_be_tried(page, visit, shop_server):
    visit(shop_server, "q=P400")
    model = shop_server.model
    expect(page.locator("#found .tag")).to_have_text(["Blocked"])
    page.fill("#search", "")
    page.check("#new-only")
    expect_ids(page, "#found", ["NEW"])
    page.click("#found .open")
    expect(page.locator("#facts .tag")).to_have_text(["New"])
    expect_ids(page, "#similar", model.similar_items("NEW", 4)["id"])
    expect(page.locator("#audience .choice")).to_have_text(model.audience("NEW", 12)["id"])
    page.click("#facts .history")
    expect_list(page, model.recommend(history=["NEW"]))


@at_both_widths
def test_a_list_never_stands_under_another_question(page, visit, shop_server, width):
    visit(shop_server, f"user={USER}", width)
    model, held, alert = shop_server.model, [], page.locator("#list [role=alert]")
    expect_list(page, model.recommend(USER))

    page.route(
        "**/recommend", lambda route: route.fulfill(status=502, body="<h1>Oops</h1>"), times=1
    )
    page.click("#list .deny >> nth=9")
    expect(alert).to_contain_text("The server answered 502")
    expect(alert).to_be_in_viewport()
    expect(page.locator("#list li")).to_have_count(0)
    page.click("#rules summary")  # another click does not erase the error
    page.click("#rules summary")
    page.click("#list .retry")
    expect_list(page, model.recommend(USER, deny=model.recommend(USER)[9].item))
    page.click("#clear")
    expect_list(page, model.recommend(USER))

    page.route("**/recommend", lambda route: held.append(route), times=2)
    enter(page, "#user", OTHER)
    expect(page.locator("#list .loading")).to_be_in_viewport()
    expect(page.locator("#list li")).to_have_count(0)
    page.clock.fast_forward(21_000)
    expect(alert).to_contain_text("no answer in 20 seconds")
    with page.expect_request("**/recommend"):
        page.click("#list .retry")
    enter(page, "#user", "C1003")
    expect_list(page, model.recommend("C1003"))
    held[1].fulfill(json=shop_server.post("/recommend", user=OTHER))  # too late
    page.route("**/explain", lambda route: route.abort())
    page.click("#list .more")
    expect_list(page, model.recommend("C1003", 20))
    expect(page.locator("#list .why").first).to_contain_text("cannot be reached")

    add_rule(page, "from", "range", amount=1)
    expect(alert).to_contain_text("not a plain number")
    expect(alert).to_be_in_viewport()


def test_a_double_click_adds_one_item_and_the_keyboard_keeps_its_place(page, visit, shop_server):
    visit(shop_server, f"user={USER}")
    model = shop_server.model
    expect_list(page, rows := model.recommend(USER))
    page.hover("#list .cart >> nth=0")
    for clicks in (1, 2):  # the second lands once the list has moved
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        expect_list(page, moved := model.recommend(USER, cart=[rows[0].item]))
        page.hover("#list .cart >> nth=0")
    expect(page.locator("#chips .chip")).to_have_count(1)
    page.dblclick("#list .deny >> nth=9")  # and this one on the empty panel, as it loads
    assert page.evaluate("getSelection().isCollapsed")
    page.go_back()
    expect_list(page, moved)

    page.press("#list .cart >> nth=2", "Enter")
    expect_list(page, model.recommend(USER, cart=[rows[0].item, moved[2].item]))
    expect(page.locator("#list .cart").nth(2)).to_be_focused()
    page.press("#chips .remove >> nth=0", "Enter")
    expect(page.locator("#chips .remove")).to_be_focused()
    page.press("#found .open >> nth=1", "Enter")
    expect(page.locator("#item")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#found .open").nth(1)).to_be_focused()


def test_on_a_phone_all_fits_and_can_be_tapped(page, visit, shop_server):
    visit(shop_server, f"user={USER}&cart=P110&item=P111", PHONE)
    faults = """() => [...document.querySelectorAll("button, select, summary, .fields > input")]
      .filter((node) => node.checkVisibility({ visibilityProperty: true }))
      .filter((node) => {
        const { width, height, right } = node.getBoundingClientRect();
        return width < (node.placeholder ? 130 : 44) || height < 44 || right > innerWidth;
      }).map((node) => node.outerHTML)"""
    for control in ("#close", "#rules summary", "#tabs [value=history]", "#tabs [value=catalogue]"):
        expect(page.locator("#explorer")).to_be_visible()
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        assert page.evaluate(faults) == []
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE
        page.click(control)
    assert page.evaluate(faults) == []


def test_markup_in_names_and_ids_is_only_text(page, visit, shop_server):
    first, second = shop_server.items[:2]
    markup = "%3Cimg src=x onerror=alert(3)%3E"
    visit(shop_server, f"q=script&history={first}&item={second}&user={markup}&deny={markup}")
    expect(page.locator("#found li")).to_have_count(2)
    expect(page.locator("#chips")).to_contain_text("<script>")
    expect(page.locator("#chips")).to_contain_text("alert(3)> (not in the model)")
    expect(page.locator("#facts h2")).to_contain_text("<img src=x")
    expect(page.locator("#history")).to_contain_text("does not know")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    assert page.locator("body script, body img").count() == 0


def test_the_token_64_bit_ids_and_a_new_model(page, visit, team_server, toy):
    visit(team_server, "user=1")
    big = 2**62 + 1
    enter(page, "#token", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not this server's token")
    expect(page.locator("#explorer")).to_be_hidden()
    enter(page, "#token", team_server.token)
    page.click(f"#found .cart[value='{big}']")
    expect(page.locator("#list .note").first).to_contain_text("the cart")
    expect(page.locator("#chips .open")).to_have_text(str(big))
    assert team_server.token not in page.url
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0

    expect(page.locator("#model")).to_contain_text("3 users")
    try:
        ranking_in_order({1: [30, big], 2: [40]}, [40]).save(team_server.folder / "model")
        eventually(lambda: {team_server.get("/model")["users"] for _ in range(10)} == {2})
        page.clock.fast_forward(5000)
        expect(page.locator("#replaced")).to_be_visible()
        expect(page.locator("#model")).to_contain_text("2 users")
        expect_ids(page, "#history", [30, big])
        expect_ids(page, "#list", [40])
    finally:
        toy(20, 30).save(team_server.folder / "model")
        eventually(lambda: {team_server.get("/model")["users"] for _ in range(10)} == {3})
