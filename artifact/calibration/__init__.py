"""Models with planted mechanisms, on which each claim's test has a known right answer."""
