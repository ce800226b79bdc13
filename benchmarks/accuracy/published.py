"""Recall@20 and NDCG@20 as the papers report them. LightGCN's are for three layers."""

PUBLISHED = {
    ("ngcf", "gowalla"): (0.1570, 0.1327),
    ("ngcf", "yelp2018"): (0.0579, 0.0477),
    ("lightgcn", "gowalla"): (0.1823, 0.1555),
    ("lightgcn", "yelp2018"): (0.0639, 0.0525),
    ("ultragcn", "gowalla"): (0.1862, 0.1580),
    ("ultragcn", "yelp2018"): (0.0683, 0.0561),
    ("ultragcn", "ml-1m"): (0.2787, 0.2642),
    ("ultragcn", "amazon-cds"): (0.1622, 0.1043),
    ("ultragcn", "amazon-electronics"): (0.1368, 0.0829),
}

# From the leaderboard of the authors' SELFRec, for examples/xsimgcl.py.
RECIPES = PUBLISHED | {("xsimgcl", "yelp2018"): (0.0723, 0.0604)}
XSIMGCL_EPOCHS = 20

BEST_PUBLISHED = {
    "gowalla": (0.1941, 0.1616, "ChebyCF"),
    "yelp2018": (0.0749, 0.0619, "EGCF"),
} | {
    dataset: (*PUBLISHED["ultragcn", dataset], "UltraGCN")
    for dataset in ("ml-1m", "amazon-cds", "amazon-electronics")
}

# Recall@10 / NDCG@10.
TASKS = {
    "beauty, as in the papers": "0.1008 / 0.0611 (BSARec)",
    "toys, as in the papers": "0.0970 / 0.0580 (SASRec in RecTools)",
    "taobao": "0.3324 / 0.1626 (CascadingRank)",
}
