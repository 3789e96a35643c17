import pytest

from clbench.core.metrics import compute_metrics

MATRIX = [[0.8, 0.3, 0.1], [0.6, 0.7, 0.4], [0.2, 0.5, 0.9]]


def test_each_metric_against_its_formula():
    assert compute_metrics(MATRIX, [0.5, 0.2, 0.2], [10, 20, 70]) == pytest.approx(
        {
            "FP": 1.6 / 3,
            "AP": 2.4 / 3,
            "Forget": (2.4 - 1.6) / 2.4,
            "ACC": (2 + 10 + 63) / 100,
            "BWT": (-0.6 - 0.2) / 2,
            "FWT": (0.1 + 0.2) / 2,
            "Drop": (0.6 + 0.2 + 0) / 3,
            "FP_untrained": 0.3,
            "ACC_untrained": (5 + 4 + 14) / 100,
        }
    )


def test_what_is_undefined_is_none():
    metrics = compute_metrics([[0.0]], [0.0], [5])
    assert [metrics[name] for name in ("AP", "Forget", "BWT", "FWT")] == [0, None, None, None]
