from pyanalyzer.util.replay import ReplayCache


class Source:
    """Answers from a dict, and lists what it was asked."""

    def __init__(self, **values):
        self.values, self.asked = values, []

    def get(self, key):
        self.asked.append(key)
        return self.values[key]


def choice(source):
    """Reads `a` or `b`, as `flag` says. Each result is a new object."""
    return [source.get("a" if source.get("flag") else "b")]


def test_a_result_is_reused_exactly_when_the_answers_that_it_used_are_the_same():
    cache = ReplayCache()
    first = cache.result(Source(flag=True, a=1, b=2), choice)
    assert cache.result(Source(flag=True, a=3, b=2), choice) == [3]
    assert cache.result(Source(flag=False, a=1, b=2), choice) == [2]
    assert cache.result(Source(flag=True, a=1, b=9), choice) is first


def test_a_source_is_asked_nothing_that_the_computation_would_not_ask():
    cache, source = ReplayCache(), Source(flag=False, b=2)
    cache.result(Source(flag=True, a=1), choice)
    assert cache.result(source, choice) == [2]
    assert set(source.asked) == {"flag", "b"}
