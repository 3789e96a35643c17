import pytest

import clbench


class Hidden:
    """Keeps two examples of each level, twice, in an object of its own."""

    class Buffer:
        pass

    def __init__(self):
        self.buffer = self.Buffer()
        self.buffer.items = {}

    @clbench.hookimpl
    def before_experience(self, experience):
        self.buffer.items[experience.name] = [*experience.dataset[:2]] * 2


@pytest.mark.parametrize(
    ("plugins", "expected"),
    [
        (["replay:size=3,keep=all,repeat=true"], [0, 3, 6]),
        (["replay:size=3"], [0, 3, 3]),
        ([Hidden], [0, 2, 4]),
        (["ewc", "flow"], [0, 0, 0]),
    ],
)
def test_examples_of_earlier_levels_count_once(small_run, plugins, expected):
    record = small_run(*plugins).record
    assert [level["stored_examples"] for level in record["training"]] == expected


def test_a_method_that_draws_from_the_levels_has_them_all(small_run):
    first, second, third = small_run("mix").record["training"]
    assert second["stored_examples"] == first["examples"]
    assert third["stored_examples"] == first["examples"] + second["examples"]
