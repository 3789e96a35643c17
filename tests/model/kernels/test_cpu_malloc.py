import platform
from unittest.mock import Mock

import psutil
import pytest
import torch

from clbench.model.kernels.cpu_malloc import recycling

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

SIZE = 400 << 20


@pytest.fixture(autouse=True)
def our_process(monkeypatch):
    monkeypatch.setattr("clbench.core.process._is_ours", True)


def growth_from_a_freed_tensor():
    before = psutil.Process().memory_info().rss
    torch.ones(SIZE, dtype=torch.uint8)
    return psutil.Process().memory_info().rss - before


def test_freed_memory_is_kept_within_the_block_only():
    with recycling(torch.device("cpu")):
        assert growth_from_a_freed_tensor() > SIZE / 2
        held = psutil.Process().memory_info().rss
    assert psutil.Process().memory_info().rss < held - SIZE / 2


def test_the_users_own_settings_are_left_alone(monkeypatch):
    monkeypatch.setenv("MALLOC_MMAP_MAX_", "65536")
    libc = Mock()
    monkeypatch.setattr("clbench.model.kernels.cpu_malloc._glibc", lambda: libc)
    with recycling(torch.device("cpu")):
        assert not libc.mock_calls
