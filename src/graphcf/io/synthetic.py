"""A made-up shop, for the demo and for tests."""

from typing import Any

import numpy as np

_AISLES = "Tea Baking Garden Desk Camping Bath Pets Sewing Cycling Coffee Bar Toys"
_THINGS_BY_AISLE = (
    "Teapot, Tea Caddy, Tea Strainer, Cup and Saucer, Milk Jug, Sugar Bowl, Tea Tray, Kettle",
    "Cake Tin, Rolling Pin, Mixing Bowl, Whisk, Cake Stand, Cookie Cutters, Flour Jar, Pie Dish",
    "Trowel, Watering Can, Plant Pot, Seed Box, Bird Feeder, Secateurs, Herb Planter, Dibber",
    "Notebook, Fountain Pen, Pencil Case, Letter Rack, Desk Lamp, Ruler, Bookends, Paperweight",
    "Lantern, Flask, Camp Stove, Compass, Camp Mug, Folding Stool, Pocket Knife, Mess Tin",
    "Soap Dish, Towel Rail, Bath Rack, Shaving Mirror, Tooth Mug, Nail Brush, Laundry Bin, Comb",
    "Dog Bowl, Dog Lead, Dog Collar, Name Tag, Treat Jar, Dog Bed, Grooming Brush, Dog Whistle",
    "Sewing Box, Thimble, Pin Cushion, Shears, Yarn Bowl, Button Jar, Tape Measure, Needle Case",
    "Bike Bell, Bike Basket, Bike Light, Pannier, Tyre Pump, Bottle Cage, Repair Kit, Mudguards",
    "Coffee Grinder, Cafetiere, Espresso Cups, Bean Jar, Tamper, Moka Pot, Dripper, Travel Mug",
    "Cocktail Shaker, Corkscrew, Ice Bucket, Jigger, Coasters, Wine Rack, Hip Flask, Tumblers",
    "Spinning Top, Toy Train, Dominoes, Yo-Yo, Skittles, Money Box, Toy Boat, Chess Set",
)
_RANGES = ("Copper", "Nordic", "Vintage", "Floral", "Midnight Blue", "Pastel")
_OPENING = np.datetime64("2024-01-01T00:00:00")
_SECONDS_OPEN, _SECONDS_TO_DECIDE = 365 * 24 * 3600, 30 * 24 * 3600


def shop_catalog() -> dict[str, list[str]]:
    """Every thing in every range, as columns: product_id, product_name, aisle, range."""
    rows = [
        (f"{style} {thing}", aisle, style)
        for aisle, things in zip(_AISLES.split(), _THINGS_BY_AISLE, strict=True)
        for thing in things.split(", ")
        for style in _RANGES
    ]
    names, aisles, ranges = map(list, zip(*rows, strict=True))
    ids = [f"P{101 + at}" for at in range(len(rows))]
    return {"product_id": ids, "product_name": names, "aisle": aisles, "range": ranges}


def shop_log(n_customers: int = 1000, seed: int = 0) -> dict[str, list[Any]]:
    """A year of order lines, as columns: customer_id, product_id, product_name, order_date.

    Each customer keeps mostly to two aisles and likes one range better than the others. Some
    products sell far more than others, and one line in ten is an impulse buy.
    """
    rng = np.random.default_rng(seed)
    products, names, aisle_of, range_of = map(np.array, shop_catalog().values())
    appeal = rng.lognormal(sigma=0.7, size=len(products))

    customers, bought, seconds = [], [], []
    for customer in range(n_customers):
        first, second = rng.choice(_AISLES.split(), 2, replace=False)
        taste = appeal * (2 * (aisle_of == first) + (aisle_of == second))
        taste *= 1 + 9 * (range_of == _RANGES[rng.integers(len(_RANGES))])
        chance = 0.9 * taste / taste.sum() + 0.1 * appeal / appeal.sum()
        basket_sizes = 1 + rng.poisson(2, size=2 + rng.poisson(4))
        n_lines = basket_sizes.sum()
        customers.append(np.full(n_lines, customer))
        bought.append(rng.choice(len(products), n_lines, p=chance))
        seconds.append(np.repeat(rng.integers(_SECONDS_OPEN, size=len(basket_sizes)), basket_sizes))

    order = np.argsort(np.concatenate(seconds), kind="stable")
    who, what, when = (np.concatenate(column)[order] for column in (customers, bought, seconds))
    return {
        "customer_id": [f"C{1001 + customer}" for customer in who.tolist()],
        "product_id": products[what].tolist(),
        "product_name": names[what].tolist(),
        "order_date": np.datetime_as_string(_OPENING + when).tolist(),
    }


def shop_events(n_customers: int = 500, seed: int = 0) -> dict[str, list[Any]]:
    """`shop_log` with a column `event`. A third of its purchases follow a view.

    The view is of that product, or half of the time of the same thing in any range.
    """
    rng, catalog = np.random.default_rng([seed, 1]), shop_catalog()
    customers, products, _, dates = map(np.array, shop_log(n_customers, seed).values())
    bought, times = np.searchsorted(catalog["product_id"], products), dates.astype(_OPENING.dtype)
    earlier = times - rng.integers(60, _SECONDS_TO_DECIDE, len(times))
    any_range = bought - bought % len(_RANGES) + rng.integers(len(_RANGES), size=len(bought))
    viewed = np.where(rng.random(len(bought)) < 0.5, bought, any_range)
    has_view = (rng.random(len(bought)) < 1 / 3) & (earlier >= _OPENING)

    what, when = np.r_[bought, viewed[has_view]], np.r_[times, earlier[has_view]]
    columns = {
        "customer_id": np.r_[customers, customers[has_view]],
        "product_id": np.array(catalog["product_id"])[what],
        "product_name": np.array(catalog["product_name"])[what],
        "order_date": np.datetime_as_string(when),
        "event": np.repeat(["purchase", "view"], [len(bought), has_view.sum()]),
    }
    order = np.argsort(when, kind="stable")
    return {name: column[order].tolist() for name, column in columns.items()}
