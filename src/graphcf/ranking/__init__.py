"""From trained vectors to lists in the user's own ids, and the file that holds them."""
