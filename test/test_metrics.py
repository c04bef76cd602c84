import numpy as np
import pytest

from stereo_confidence_ros import Frame
from stereo_confidence_ros.evaluation.metrics import optimal_auc, paper_auc, score, sparsification, summarise

RANKS = np.arange(100_000)
WRONG = RANKS >= 80_000


def test_the_papers_sampling_gives_its_known_values():
    assert paper_auc(WRONG, np.ones(len(RANKS))) == pytest.approx(0.95 * 0.2)
    assert paper_auc(WRONG, -RANKS) == pytest.approx(0.02139, abs=1e-5)
    assert paper_auc(WRONG, 1.0 - WRONG) == pytest.approx(0.035, abs=0.0101)
    assert optimal_auc(0.2) == pytest.approx(0.02149, abs=1e-5)


def test_the_exact_curve_shares_errors_among_ties():
    assert sparsification(WRONG, -RANKS).mean() == pytest.approx(optimal_auc(0.2), abs=1e-5)
    np.testing.assert_allclose(
        sparsification(np.array([0, 1, 0, 1]) > 0, np.array([9, 5, 5, 1])), [0, 1 / 4, 1 / 3, 1 / 2]
    )


def test_figures_count_only_pixels_with_truth():
    confidence, truth = np.array([0.9, 0.8, 0.2, 0.9, 0.1]), np.array([10, 100, 10, np.nan, 10])
    frame = Frame(0.5, 0, 0, np.array([10.5, 104, 15, 0, 10]), confidence, confidence > 0.5)
    summary = summarise([score(frame, truth, 2, 0.02, np.array([10, np.nan, 20, 5, np.nan])).figures])
    expected = {
        "end_point_error": 2.375,
        "bad_3": 0.5,
        "d1": 0.25,
        "kept": 0.5,
        "real_error": 0.5,
        "promised_error": 0.15,
        "sgbm_wrong": 0.5,
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected)
