"""Fuzzing targets for text: each starts from good input, and damages it."""

import gzip
from functools import cache
from pathlib import Path

import graphcf
from graphcf.cli.id_inputs import read_id_files
from graphcf.core.config_files import write_config
from graphcf.data.summary import summarize
from graphcf.models import MODELS, create
from graphcf.models.model import preset_names, read_preset

SCRAPS = [
    *"\"',;|:.-+/\\#%=<>!()[]{}*?_eE019TZ \t\n\r\0\x0b\x1a\x1c\x85\xa0\ufeff\u2028é²٣½İß年😀",
    *("", "::", '""', "\r\n", "\n\n", "sep=;\n", ".0", "NULL", "nan", "inf", "-inf", "\\N", "#N/A"),
    *("1e38", "1e309", "1e-320", "-0", "00", "99", "9" * 19, "9" * 40, "9" * 5000, "user", "item"),
    *("x" * 10_001, "(" * 2000, "[" * 2000, "\udc80"),
    *(character * 140_000 for character in "x 1.,"),  # to show work that grows with the square
]
TIMES = [
    *("2024-01-{day:02}", "2024-01-{day:02}T08:26:00+01:00", "2024-01-{day:02} 08:26:00.5 CET"),
    *("{day}/01/2024 08:26", "1/{day}/24 8:26 PM", "{day}.01.2024", "2024年1月{day}日"),
    *("Wed, {day} Jan 2024 08:26:00 GMT", "Mon Jan {day} 15:04:05 +0100 2006", "Jan {day}th, 2024"),
    *("202401{day:02}", "202401{day:02}082600", "17040672{day:02}", "17040672{day:02}000"),
    *("453{day:02}.35", "0001-01-{day:02}", "9999-12-{day:02} 23:59:59-23:00"),
]
NUMBERS = ["{}", "{}.5", "{},5", "1,{:03}", "1.{:03},5", "({})", "{}-", "$ {}", "{} pcs", "{}e37"]
IDS = ["{}", "{}.0", "00{}", "-{}", "u{}", "'={}", " {} ", "é{}", "1844674407370955161{}"]
CONDITIONS = [
    "rating >= 3 AND item <> '7'",
    "time < '2024-01-15' OR user IN (1, 2)",
    "NOT (title LIKE 'No%') OR rating BETWEEN 1 AND 2.5",
    "CASE WHEN rating IS NULL THEN false ELSE rating::INT % 2 = 0 END",
    "year(time) = 2024 AND \"title\" ~ 'No. [0-4]'",
    *("title", "*", "COLUMNS(*) > 1", "sum(rating) > 1", "rating > ?", "unnest([true, false])"),
]
FILTERS = ["genres=Comedy", "genres != Drama", "price<20", "price >= 1,5", "year==1999"]
VALUES = ["0", "-1", "2", "0.5", "1e999", "nan", "true", '"x"', "[]", "[1, 2]", "{}", "[{}]"]
VALUES += ["2024-01-01", "9" * 30, '"²"', '[{model = "mf", dim = []}]', '"bpr"', '"pairs"']


def damage(draw, text, most=3):
    for _ in range(draw.randint(0, most)):
        start = draw.randint(0, len(text))
        stop = start + draw.choice([0, 0, 1, 1, 2, 8, len(text)])
        text = text[:start] + draw.choice([*SCRAPS, text[start:stop] * 2]) + text[stop:]
    return text


def maybe(draw, **choices):
    return {name: draw.choice(values) for name, values in choices.items() if draw.random() < 0.15}


def encoded(draw, text):
    """Mostly UTF-8, and sometimes with damage below the level of characters."""
    encoding = draw.choice(["utf-8"] * 8 + ["utf-8-sig", "utf-16", "cp1252"])
    content = text.encode(encoding, "replace")
    content = bytearray(gzip.compress(content, mtime=0) if draw.random() < 0.05 else content)
    if content and draw.random() < 0.15:
        content[draw.randrange(len(content))] = draw.randrange(256)
    return bytes(content)


def log(draw):
    rows = [
        [f"{n % 5}", f"{n % 7}", f"{1 + n % 4}", f"2024-01-{1 + n % 28:02}", f"No. {n % 7}"]
        for n in range(draw.choice([1, 2, 6, 30]))
    ]
    return [["user", "item", "rating", "time", "title"], *rows]


def joined(rows, separator=";"):
    return "".join(separator.join(row) + "\n" for row in rows)


def use(content, **options):
    """What was read must also be fit to describe and to split."""
    Path("log").write_bytes(content)
    data = graphcf.read("log", **options)
    summarize(data)
    if len(data) > 5:
        data.split()


def delimited(draw):
    width, separator = draw.randint(2, 5), draw.choice([",", ",", ";", "\t", "|", "::", " "])
    quoting = draw.choice(["{}", "{}", '"{}"'])
    rows = [[quoting.format(cell) for cell in row[:width]] for row in log(draw)]
    above = draw.choice(["", "", "Orders\n\n", "# made today\n"])
    text = above + joined(rows[draw.random() < 0.4 :], separator)
    options = maybe(
        draw,
        header=[True, False],
        format=["csv", "tsv", "jsonl", "parquet", "xlsx"],
        encoding=["utf-8", "utf-16", "utf-32", "utf-7", "idna", "unicode_escape", "undefined"],
        user_col=[1, 3, damage(draw, "user"), damage(draw, "1")],
    )
    use(encoded(draw, damage(draw, text, 5)), **options)


def catalogue(draw):
    text = joined([row[1:] for row in log(draw)][draw.random() < 0.3 :], draw.choice(",;\t"))
    Path("items").write_bytes(encoded(draw, damage(draw, text)))
    use(joined(log(draw)).encode(), catalog="items")


def adjacency(draw):
    spelling = draw.choice(["{}", "{}", "i{}"])
    rows = [[n, *draw.sample(range(40), draw.randint(0, 7))] for n in range(draw.randint(1, 9))]
    text = joined([map(spelling.format, row) for row in rows], draw.choice(" \t"))
    use(encoded(draw, damage(draw, text, 5)), format=draw.choice([None, "adjacency"]))


def with_column(draw, column, spell):
    """A log with cells that are quoted after their damage, so that it reaches their parser."""
    rows = log(draw)
    for row in rows[1:]:
        cell = damage(draw, spell(draw.randint(1, 28)), 2 * (draw.random() < 2 / len(rows)))
        row[column] = '"' + cell.replace('"', '""') + '"'
    return rows


def times(draw):
    spelling = draw.choice(TIMES)
    rows = with_column(draw, 3, lambda day: spelling.format(day=day))
    patterns = ["day-first", "month-first", "year-first", damage(draw, "%d/%m/%Y %H:%M")]
    use(joined(rows).encode(errors="replace"), **maybe(draw, time_format=patterns))


def numbers(draw):
    rows = with_column(draw, 2, draw.choice(NUMBERS).format)
    rows[0][2] = draw.choice(["rating", "quantity", "plays"])
    options = maybe(draw, decimal=".,", min_rating=[0, 3, 1e300])
    use(joined(rows).encode(errors="replace"), weight_col=draw.choice([None, 3, 3]), **options)


def ids(draw):
    rows = with_column(draw, draw.randrange(2), draw.choice(IDS).format)
    use(joined(rows, ",").encode(errors="replace"))


def where(draw):
    use(joined(log(draw)).encode(), where=damage(draw, draw.choice(CONDITIONS), 2))


@cache
def shop():
    items = "".join(f"{n};No. {n};Comedy|Drama;{n},5;199{n}\n" for n in range(7))
    Path("items").write_text(f"item;name;genres;price;year\n{items}")
    Path("log").write_text("user,item\n" + "".join(f"{n % 9},{n % 7}\n" for n in range(20)))
    return graphcf.Popular().fit(graphcf.read("log", catalog="items"))


def filters(draw):
    shop().recommend("1", filters=[damage(draw, rule) for rule in draw.sample(FILTERS, 2)])


def id_files(draw):
    Path("ids").write_bytes(encoded(draw, damage(draw, "1\n2.0\r\n 3\n\nann\n", 5)))
    (found,) = read_id_files(Path("ids"))
    shop().recommend(found[:1], allow=found, deny=found[1:2])


@cache
def configs():
    presets = [(name, preset) for name in MODELS for preset in preset_names(name)]
    texts = ['model = "auto"\nbudget = 9\nparts = [{model = "filter"}]\ntrend = 0.5\n']
    for name, preset in presets:
        write_config("config", name, {"preset": preset} | read_preset(name, preset), "A note.")
        texts.append(Path("config").read_text())
    return texts + texts[:1] * 4


def config_files(draw):
    lines = draw.choice(configs()).splitlines()
    name = lines.pop(draw.randrange(len(lines))).partition(" = ")[0]
    setting = f"{name} = {damage(draw, draw.choice(VALUES), 1)}"
    as_flag = draw.random() < 0.3
    text = "\n".join(lines + [setting] * (not as_flag))
    Path("config").write_bytes(encoded(draw, damage(draw, text, draw.randint(0, 1))))
    create(config=Path("config"), overrides=[setting] * as_flag).settings_for(shop().data)


TARGETS = {
    target.__name__: target
    for target in (
        *(delimited, catalogue, adjacency, times, numbers, ids),
        *(where, filters, id_files, config_files),
    )
}
