"""A small log, and ways to see what was read from it."""

import csv
import io
from datetime import datetime

import numpy as np

HEADER = ["CustomerID", "StockCode", "Description", "Quantity", "InvoiceDate"]
ROWS = [
    ["17850", "007", "Crème brûlée dish", 6, datetime(2023, 1, 2, 8, 26)],
    ["17850", "7", "Mug, large", 1200, datetime(2023, 1, 2, 8, 26)],
    ["13047", "85123A", 'Café table 12"', 2.5, datetime(2023, 1, 31, 0, 5)],
    ["13047", "007", "Crème brûlée dish", 1, datetime(2023, 2, 3, 12, 40)],
    ["12583", "7", "Mug, large", -3, datetime(2023, 3, 4, 17, 0)],
    ["17850", "007", "Crème brûlée dish", 2, datetime(2023, 3, 14, 23, 59)],
]
EXPECTED = {
    ("17850", "007"): (8.0, datetime(2023, 3, 14, 23, 59)),
    ("17850", "7"): (1200.0, datetime(2023, 1, 2, 8, 26)),
    ("13047", "85123A"): (2.5, datetime(2023, 1, 31, 0, 5)),
    ("13047", "007"): (1.0, datetime(2023, 2, 3, 12, 40)),
}
NAMES = {"007": "Crème brûlée dish", "7": "Mug, large", "85123A": 'Café table 12"'}


def as_csv(rows=ROWS, header=HEADER, number=str, time=str, **dialect):
    text = io.StringIO()
    spelled = [[*row[:3], number(row[3]), time(row[4])] for row in rows]
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *spelled])
    return text.getvalue()


def stream(content):
    return io.BytesIO(content.encode() if isinstance(content, str) else content)


def contents(data):
    """(user, item) -> (weight, time)."""
    pairs, nothing = data.pairs, [None] * len(data)
    keys = zip(
        data.users.decode(pairs.user_indices()), data.items.decode(pairs.indices), strict=True
    )
    weights = nothing if pairs.weights is None else pairs.weights.tolist()
    times = nothing if pairs.times is None else pairs.times.view("datetime64[us]").tolist()
    return dict(zip(keys, zip(weights, times, strict=True), strict=True))


def pairs_of(data):
    return set(contents(data))


def names_of(data):
    everything = np.arange(len(data.items))
    return dict(zip(data.items.decode(everything), data.catalog.names(everything), strict=True))
