import pytest


@pytest.fixture(scope="session")
def needs_torch():
    """Skip a test if torch is not installed.

    Importing torch takes seconds, and every test process collects every module, even those it never runs.
    So the modules here import it in a fixture, and share one xdist group.
    """
    pytest.importorskip("torch.export")  # a plain "torch" would find this very folder
