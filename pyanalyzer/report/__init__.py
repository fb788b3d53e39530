"""Results for people: the summary in words, and pages that work offline."""
