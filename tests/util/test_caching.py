import pytest

from pyanalyzer.util.cache import kept, remembered


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Gives the number of times that the result had to be made."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "source").write_text("one")
    made = []
    return lambda: remembered("entry", [tmp_path / "source"], lambda: made.append(0) or len(made))


def test_a_result_is_kept_until_a_source_changes(ask, tmp_path):
    assert [ask(), ask()] == [1, 1]
    (tmp_path / "source").write_text("two")
    assert [ask(), ask()] == [2, 2]


def test_an_entry_that_is_cut_short_or_that_others_can_write_is_made_again(ask, tmp_path):
    entry = tmp_path / "pyanalyzer" / "entry"
    ask()
    entry.write_bytes(entry.read_bytes()[:-2])
    assert ask() == 2
    entry.chmod(0o666)
    assert [ask(), ask()] == [3, 3]


def test_a_damaged_entry_is_never_believed(tmp_path):
    entry, value = tmp_path / "entry", {"rows": [(1, "a")]}
    kept(entry, b"key", lambda: value)
    whole = entry.read_bytes()
    for at in range(len(whole)):
        entry.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert kept(entry, b"key", lambda: value) == value


def test_no_cache_is_needed(ask, tmp_path):
    (tmp_path / "pyanalyzer").write_text("not a folder")
    assert [ask(), ask()] == [1, 2]
