import random
from collections import Counter, defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch

from clbench import Example
from clbench.checkpoints.serialization import Archive, Packer, Unsavable, write_archive


def round_trip(value, live=None, live_later=None):
    packer = Packer(live or {})
    write_archive(Path("archive"), packer.pack(value), packer.tensors)
    archive = Archive(Path("archive"))
    return archive.unpack(archive.packed, torch.device("cpu"), live_later or {})


@pytest.mark.parametrize(
    "value",
    [
        {1: (2.5, None), "live": [float("inf"), {"a"}]},
        Counter("aab"),
        defaultdict(list, a=[1]),
        deque([1], maxlen=3),
        [Example(problem="é", solution="s", answer="1", alternatives=("2",), id="x")],
        np.float32(0.5),
    ],
    ids=repr,
)
def test_values_come_back_with_their_types(value):
    assert repr(round_trip(value)) == repr(value)


def test_tensors_come_back_with_their_sharing():
    matrix = torch.arange(6).reshape(2, 3).bfloat16()
    a, b, view, empty = round_trip([matrix, matrix, matrix[1], torch.zeros(0)])
    assert a is b
    assert torch.equal(a, matrix)
    assert torch.equal(view, matrix[1])
    assert empty.shape == (0,)


def test_references_to_parameters_point_to_the_new_model():
    old, new = torch.nn.Parameter(torch.zeros(2)), torch.nn.Parameter(torch.ones(2))
    same, view, copy = round_trip([old, old.detach(), old.detach().clone()], {"w": old}, {"w": new})
    assert same is new
    assert view.data_ptr() == new.data_ptr()
    assert copy.tolist() == [0, 0]


def test_generators_go_on_where_they_were():
    def draw(generators):
        return (
            generators[0].random(),
            generators[1].random(),
            torch.rand(1, generator=generators[2]),
        )

    generators = [random.Random(1), np.random.default_rng(1), torch.Generator().manual_seed(1)]
    draw(generators)
    assert draw(round_trip(generators)) == draw(generators)


def test_other_objects_are_refused():
    with pytest.raises(Unsavable, match="a range_iterator cannot"):
        Packer().pack({"batches": iter(range(3))})
