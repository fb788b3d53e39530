"""Models on which each shipped pattern fires, and near misses on which it must not, by subject."""
