"""A made-up shop's order log, for the demo and for tests."""

from typing import Any

import numpy as np

_AISLES = (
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
_SECONDS_OPEN = 365 * 24 * 3600


def shop_log(n_customers: int = 1000, seed: int = 0) -> dict[str, list[Any]]:
    """A year of order lines, as columns: customer_id, product_id, product_name, order_date.

    Each customer keeps mostly to two aisles and likes one range better than the others. Some
    products sell far more than others, and one line in ten is an impulse buy.
    """
    rng = np.random.default_rng(seed)
    products = [
        (aisle, style, f"{range_name} {thing}")
        for aisle, things in enumerate(_AISLES)
        for thing in things.split(", ")
        for style, range_name in enumerate(_RANGES)
    ]
    aisle_of, range_of, names = (np.array(column) for column in zip(*products, strict=True))
    appeal = rng.lognormal(sigma=0.7, size=len(products))

    customers, bought, seconds = [], [], []
    for customer in range(n_customers):
        first, second = rng.choice(len(_AISLES), 2, replace=False)
        taste = appeal * (2 * (aisle_of == first) + (aisle_of == second))
        taste *= 1 + 9 * (range_of == rng.integers(len(_RANGES)))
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
        "product_id": [f"P{101 + product}" for product in what.tolist()],
        "product_name": names[what].tolist(),
        "order_date": np.datetime_as_string(_OPENING + when).tolist(),
    }
