import pytest


@pytest.fixture(autouse=True)
def every_test_on_both_stores(either_store):
    pass
