"""The most that one request may ask for."""

BODY_BYTES = 8 << 20
HEAD_BYTES = 1 << 17
K = 10_000
HISTORY = 100_000
CANDIDATES = 100_000
ALLOW_OR_DENY = 1_000_000
FILTERS = 100
TEXT = 4096
"""Characters in an id or a filter."""
SEARCH = 200

BATCH_USERS = 10_000
BATCH_ROWS = 1_000_000
"""Users × the length of a list."""
BATCH_PAIRS = 5_000_000
"""The users' histories together, stored and sent."""
BATCH_SCORES = 2_000_000_000
"""Users × the model's items."""
