"""One user's top 10 from exported vectors, with FAISS and no graphcf.

graphcf export shop.graphcf --out vectors
python examples/faiss_search.py vectors USER [SEEN_ITEM...]
"""

import sys
from pathlib import Path

import faiss
import numpy as np

K = 10

folder, user, seen = Path(sys.argv[1]), sys.argv[2], set(sys.argv[3:])
user_ids, item_ids = (np.load(folder / f"{side}_ids.npy").astype(str) for side in ("user", "item"))
users, items = (np.load(folder / f"{side}_vectors.npy") for side in ("user", "item"))

# The inner product, with no normalising: the vectors' lengths are part of the model.
index = faiss.IndexFlatIP(items.shape[1])
index.add(items)

# The index knows no histories, so ask for more and leave out what the user has.
_, found = index.search(users[user_ids == user], min(K + len(seen), len(items)))
print(*[item for item in item_ids[found[0]] if item not in seen][:K], sep="\n")
