"""The report, as text and in headless Chromium: on a desktop, on a phone and on paper."""

import re
import shutil
from html.parser import HTMLParser

import pytest
from block_data import blocks
from playwright.sync_api import sync_playwright
from toy_models import all_ids, interactions

import graphcf
from graphcf.selection import report
from graphcf.selection.report import round_ticks
from graphcf.selection.verdict import summary

MARKUP = '"><script>alert(1)</script>'
LONG = "a_long_name_with_no_place_to_break_" * 2
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
A4_WIDTH = 688  # in CSS pixels, inside the margins


class Page(HTMLParser):
    def __init__(self, comparison, path, title=""):
        super().__init__()
        self.tags, self.texts = [], []
        comparison.save(path, title)
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def every(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture(scope="module")
def result(shop):
    fixed = {"dim": 4, "temperature": 0.2, "popularity": 0.2, "half_life": 0}
    models = {"mf": graphcf.MF(epochs=10, **fixed), LONG: graphcf.MF(epochs=1, stop_at=1, **fixed)}
    lists = {"current": [dict.fromkeys(all_ids(shop.users)[5:], all_ids(shop.items)[:9])] * 2}
    options = {"repeats": True, "folds": 2, "als": False, "threads": 1}
    return graphcf.compare(shop, models, lists=lists, against="current", **options)


def test_the_page_holds_the_figures_and_needs_nothing_else(result, tmp_path):
    page = Page(result, tmp_path / "report.html")
    assert result.verdict[0] in page.text
    for each in result.results:
        for mean, low, high in each.section("metrics").values():
            assert f"{mean:.4f} {low:.4f} to {high:.4f}" in page.text
        for name in "user_activity", "new_and_repeat":
            assert " ".join(f"{v.mean:.4f}" for v in each.section(name).values()) in page.text
        assert f"{each.mean('coverage'):.1%} {each.mean('novelty'):.2f}" in page.text
    for items in result.best_model.examples.values():
        names = result.last_fold.train.catalog.names(items)
        assert re.search("[ ✓↻]+".join(map(re.escape, names)), page.text)
    assert re.search("mf: trials .* the starting settings: 0.* mf: training", page.text)
    assert "users without a list, who score 0" in page.text
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
    assert not re.search(r"<script|url\(|@import|\bnan\b", page.source)


def test_every_ticked_item_is_among_the_test_items_and_those_come_first(result):
    ticked = 0
    for example in report.examples(result):
        _, *lists, (_, taken) = example.columns
        hits = {item.id for _, items in lists for item in items if item.hit}
        assert {item.id for item in taken[: len(hits)]} == hits
        ticked += len(hits)
    assert ticked


def test_a_trial_that_auto_dropped_is_not_shown_as_its_training(result, monkeypatch):
    monkeypatch.setattr(result.results[0], "curve", [{"run": "lightgcn", "epoch": 1, "loss": 2}])
    assert not [p for p in report.charts(result) if p.title.startswith(result.results[0].label)]


def test_users_text_stays_text(tmp_path):
    items = [f"{MARKUP}{n}" for n in range(4)]
    histories = {f"{MARKUP}user{n}": [items[n], items[n - 1]] for n in range(4)}
    train = interactions(histories, dict.fromkeys(items, "<script>"))
    test = interactions(dict.fromkeys(histories, items))
    data, tests = ({MARKUP: half, "other": half} for half in (train, test))
    result = graphcf.compare(data, {MARKUP: "filter"}, test=tests, als=False, threads=1)
    page = Page(result, tmp_path / "report.html", f"{MARKUP}\udcff")
    assert not page.every("script")
    assert "<script>" in page.texts
    assert f"User {MARKUP}user" in page.text
    assert set(items) == {attributes.get("title") for attributes in page.every("li")} - {None}


def test_hits_are_marked(tmp_path):
    train, _ = blocks()
    test = interactions({"u17": ["g1i1"], "stranger": ["g1i1"]})
    result = graphcf.compare(train, "filter", test=test, k=2, als=False, threads=1)
    page = Page(result, tmp_path / "report.html")
    assert [li["title"] for li in page.every("li") if li.get("class") == "hit"] == ["g1i1"] * 2
    assert "Not proven: do not ship filter" in page.text
    assert "1 of the 2 test users were new" in page.text
    assert "Not sure: equally good lists would differ this much often" in page.text


def test_the_first_screen_says_if_the_lists_to_beat_lack_many_users():
    train, test = blocks()
    lists = {"current": {"u17": ["g1i1"]}}
    result = graphcf.compare(train, "filter", test=test, lists=lists, against="current", als=False)
    advice, _, certainty, _ = summary(result)
    assert (advice, certainty[0][:9]) == ("Ship filter.", "Very sure")
    assert f"current has no list for {1 - 1 / len(test.users):.0%} of them" in " ".join(certainty)


@pytest.mark.parametrize("values", [[0, 0], [0.3, 0.3], [-33210, -26001], [0, 0.381], [1e-7, 3e-7]])
def test_ticks_span_the_values(values):
    ticks = round_ticks(values)
    assert 3 <= len(ticks) <= 6
    assert ticks[0] <= min(values) * (1 + 1e-9) and max(values) <= ticks[-1] * (1 + 1e-9)


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("There is no chromium on the PATH.")
    result.save(path := tmp_path_factory.mktemp("report") / "report.html", "orders.csv")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.goto(path.as_uri())
        yield page


HIDDEN = """() => [...document.querySelectorAll("td, tbody th, li, p, figure, h1, h2, strong")]
    .filter(each => !each.matches(".columns"))
    .filter(each => {
        const box = each.getBoundingClientRect();
        return !box.height || box.left < 0 || box.right > innerWidth + 1
            || each.scrollWidth > each.clientWidth + 1 && each.clientWidth;
    }).map(each => each.outerHTML.slice(0, 200))"""
SCALES = """table => [...table.querySelectorAll("td")].filter(cell => cell.querySelector("rect"))
    .map(cell => [parseFloat(cell.textContent), cell.querySelector("rect").getBBox().width])"""


@pytest.mark.parametrize(
    ("media", "width", "height"),
    [("screen", 1280, 720), ("screen", 390, 844), ("print", A4_WIDTH, 1000)],
)
def test_in_a_browser_nothing_is_cut_off_and_the_first_screen_decides(
    page, result, media, width, height
):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": height})
    assert page.evaluate(HIDDEN) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    first = page.locator(".verdict")
    assert (box := first.bounding_box())["y"] + box["height"] <= height
    share = f"{result.best_model.mean('seen_share'):.0%} of a list is items that the user already"
    for words in "hip ", "How sure that is", "Whom it serves badly", "fare worst", share:
        assert words in first.inner_text()

    for heading in "By user activity", "By item popularity", "By test period":
        bars = page.locator(f"h2:text('{heading}') ~ table").first.evaluate(SCALES)
        most, longest = max(bars)
        assert [own for _, own in bars] == pytest.approx(
            [longest * v / most for v, _ in bars], abs=1
        )

    times = page.locator("h2:text('Time against accuracy') ~ table").first.inner_text()
    assert all(
        re.search(rf"{r.label}.*?{r.seconds:.2f} s", times, re.S)
        for r in result.results
        if r.seconds
    )
    dots = page.locator(f"figure:has-text('{LONG}: training') circle")
    assert dots.bounding_box()["width"] > 3
    if width < 700 and media == "screen":  # a figure has its column's title beside it
        title = "cell => getComputedStyle(cell, '::before').content"
        assert page.locator("td").first.evaluate(title) == '"ndcg@20"'


def test_on_paper_every_setting_is_printed_and_no_heading_ends_a_page(page, result):
    pypdfium2 = pytest.importorskip("pypdfium2")
    page.emulate_media(media="print")
    sheets = [
        s.get_textpage().get_text_bounded() for s in pypdfium2.PdfDocument(page.pdf(format="A4"))
    ]
    headings = page.locator("h2, h3").all_inner_texts()
    assert not {sheet.splitlines()[-1].strip() for sheet in sheets} & set(headings)
    text = re.sub(r"\s", "", "".join(sheets))
    for each in result.results:
        assert all(f"{found.mean:.4f}" in text for found in each.section("metrics").values())
        assert all(f"{name}=" in text for name in each.recipe.get("settings", ()))
