import re
from html.parser import HTMLParser

import pytest
from block_data import blocks
from toy_models import interactions

import graphcf
from graphcf.selection.charts import Chart, round_ticks

MARKUP = '"><script>alert(1)</script>'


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


def test_the_page_holds_the_figures_and_needs_nothing_else(shop, tmp_path):
    models = {"mf": graphcf.MF(dim=4, epochs=10, temperature=0.2, popularity=0.2, half_life=0)}
    result = graphcf.compare(shop, models, repeats=True, als=False, threads=1)
    page = Page(result, tmp_path / "report.html")
    assert result.verdict[0] in page.text
    for each in result.results:
        for mean, low, high in each.measures.metrics.values():
            assert f"{mean:.4f} {low:.4f} to {high:.4f}" in page.text
        for part in each.measures.segments.values():
            assert " ".join(f"{value.mean:.4f}" for value in part.values()) in page.text
        assert f"{each.measures.coverage:.4f} {each.measures.novelty:.2f}" in page.text
    for items in result.best_model.measures.examples.values():
        names = result.train.catalog.names(items)
        assert re.search("[ ✓↻]+".join(map(re.escape, names)), page.text)
    assert len(page.every("circle")) == len(result.results)
    assert [len(line["points"].split()) for line in page.every("polyline")][:1] == [10]
    assert "mf: trials" in page.text
    assert "mf: training" in page.text
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
    assert not re.search(r"<script|url\(|@import|\bnan\b", page.source)


def test_users_text_stays_text(tmp_path):
    items = [f"{MARKUP}{n}" for n in range(4)]
    histories = {f"{MARKUP}user{n}": [items[n], items[n - 1]] for n in range(4)}
    train = interactions(histories, dict.fromkeys(items, "<script>"))
    test = interactions(dict.fromkeys(histories, items))
    result = graphcf.compare(train, {MARKUP: "filter"}, test=test, als=False, threads=1)
    page = Page(result, tmp_path / "report.html", f"{MARKUP}\udcff")
    assert not page.every("script")
    assert "<script>" in page.texts
    assert f"User {MARKUP}user" in page.text
    assert set(items) == {attributes.get("title") for attributes in page.every("li")} - {None}


def test_hits_are_marked(tmp_path):
    train, _ = blocks()
    test = interactions({"u17": ["g1i1"]})
    result = graphcf.compare(train, "filter", test=test, k=2, als=False, threads=1)
    page = Page(result, tmp_path / "report.html")
    assert [li["title"] for li in page.every("li") if li.get("class") == "hit"] == ["g1i1"]


@pytest.mark.parametrize("values", [[0, 0], [0.3, 0.3], [-33210, -26001], [0, 0.381], [1e-7, 3e-7]])
def test_ticks_span_the_values(values):
    ticks = round_ticks(values)
    assert 3 <= len(ticks) <= 6
    assert ticks[0] <= min(values) * (1 + 1e-9) and max(values) <= ticks[-1] * (1 + 1e-9)


def test_labels_cover_neither_labels_nor_points():
    chart = Chart.around((400, 300), ("x", [1, 10]), ("y", [0, 1]), log_x=True)
    assert chart.x.at(10) == (chart.x.start + chart.x.end) / 2
    right, left, below = chart.labels([("name", 10, 0.5)] * 3)
    assert left[0] + 30 < chart.x.at(10) < right[0] == below[0]
    assert below[1] - right[1] >= 13
    first, _ = chart.labels([("name", 10, 0.5), ("next", 12, 0.5)])
    assert first == left
