"""The second stage of a list: a small network that puts candidates in order by their features."""
