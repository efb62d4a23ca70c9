"""nbval can rewrite a stream's text, but a stream that only a slow machine prints still fails."""

import pytest


def pytest_itemcollected(item: pytest.Item) -> None:
    if not hasattr(item, "compare_outputs"):
        return
    compare = item.compare_outputs

    def says_something(output) -> bool:
        return output.get("name") != "stderr" or bool(item.sanitize(output.text).strip())

    item.compare_outputs = lambda new, saved: compare(list(filter(says_something, new)), saved)
