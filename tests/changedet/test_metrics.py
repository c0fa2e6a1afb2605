import numpy as np
import pytest

from changedet.metrics import ChangeScores


def score(prediction, truth, classes=2):
    scores = ChangeScores(classes)
    scores.add(np.array(prediction, np.uint8), np.array(truth, np.uint8))
    return scores


def test_hand_worked_binary_case_with_ignored_pixels():
    scores = score([1, 1, 1, 0, 0, 0, 0, 0, 1, 255], [1, 1, 0, 1, 1, 0, 0, 0, 255, 1])
    assert scores.matrix.tolist() == [[3, 1], [2, 2]]
    assert scores.result() == {"oa": 5 / 8, "precision": 2 / 3, "recall": 2 / 4, "f1": 4 / 7, "iou": 2 / 5}


def test_images_are_pooled_not_averaged():
    scores = score([1] * 9, [1] * 9)
    scores.merge(score([0], [1]))
    assert scores.result()["recall"] == 0.9


def test_a_wrong_class_is_still_change_and_absent_classes_leave_the_mean():
    scores = score([0, 1, 1, 3, 0], [0, 1, 3, 3, 3], classes=5)
    assert scores.by_class() == {
        1: {"precision": 1 / 2, "recall": 1, "f1": 2 / 3, "iou": 1 / 2},
        3: {"precision": 1, "recall": 1 / 3, "f1": 1 / 2, "iou": 1 / 3},
    }
    change = {"oa": 4 / 5, "precision": 1, "recall": 3 / 4, "f1": 6 / 7, "iou": 3 / 4}
    assert scores.result() == pytest.approx(
        change | {"class_oa": 3 / 5, "class_mean_f1": 7 / 12, "class_mean_iou": 5 / 12}
    )


def test_no_change_anywhere_gives_zero_not_nan():
    assert score([0], [0]).result() == {"oa": 1, "precision": 0, "recall": 0, "f1": 0, "iou": 0}


def test_counts_stay_exact_beyond_float32():
    ones = np.ones(2**24 + 3, np.uint8)
    assert score(ones, ones).matrix[1, 1] == 2**24 + 3
