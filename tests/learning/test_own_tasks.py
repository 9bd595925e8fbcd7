"""Replay on a reader's own arrays, with any labels."""

import numpy as np
import pytest

from optimal_strategies import learning

X = np.random.default_rng(0).normal(size=(400, 3, 2))
UP = X[:, 0, 0] > 0


def side(tasks):
    """The correlation of each task's targets with the first input."""
    x, y = tasks.train.x, tasks.train.y
    return [np.corrcoef(x[task, :, 0], y[task])[0, 1] for task in (0, 1)]


@pytest.mark.parametrize(
    "labels",
    [
        UP,
        UP * 100 - 7,
        UP + 0.5,
        UP[:, None],
        np.where(UP, "yes", "no").tolist(),
        np.where(UP, "yes", "no").astype(object),
    ],
)
def test_two_kinds_of_label_become_signs(labels):
    tasks = learning.tasks_from_arrays((X, labels), (-X[:300], UP[:300]))
    assert set(tasks.train.y.flat) == {-1, 1}
    assert side(tasks) == pytest.approx([0.8, -0.8], abs=0.06)
    assert tasks.train.x.shape == (2, 210, 6) and tasks.test.y.shape == (2, 60)


def test_many_classes_need_a_split():
    task = X, np.digitize(X[:, 0, 0], [-1, 0, 1]) + 20
    with pytest.raises(ValueError, match="old has 4 classes.*positive"):
        learning.tasks_from_arrays(task, task)
    assert max(side(learning.tasks_from_arrays(task, task, positive=[20, 21]))) < -0.7
    with pytest.raises(ValueError, match="both sides"):
        learning.tasks_from_arrays(task, task, positive=["20"])
    with pytest.raises(ValueError, match="positive lists 99, which labels no example"):
        learning.tasks_from_arrays(task, task, positive=[20, 99])


@pytest.mark.parametrize(("unit", "offset"), [(1e-40, 0), (1, 1e9), (1e12, 0)])
def test_units_and_offsets_do_not_matter(unit, offset):
    plain, other = (
        learning.tasks_from_arrays((x, x[:, 0, 0]), (x, x[:, 1, 0]))
        for x in (X, X * unit + offset)
    )
    assert other.test.x == pytest.approx(plain.test.x, abs=1e-5)
    assert other.test.y == pytest.approx(plain.test.y, abs=1e-5)
    assert plain.train.x.std() == pytest.approx(1, rel=1e-5)
    assert plain.train.y.std(axis=1) == pytest.approx(1, rel=1e-5)


def test_every_example_serves_once():
    tasks = learning.tasks_from_arrays((X, UP), (X, UP))
    parts = tasks.train, tasks.validation, tasks.test
    assert len(np.unique(np.vstack([part.x[0] for part in parts]), axis=0)) == len(X)


@pytest.mark.parametrize(
    ("new", "complaint"),
    [
        ((X[:, :2], UP), "one size"),
        ((X, UP[1:]), "one label"),
        ((X, np.ones(400)), "both sides"),
        ((X, np.where(UP, np.nan, 1)), "labels of new"),
        ((X[:3], [0, 1, 0]), "two examples"),
    ],
)
def test_bad_tasks_are_refused(new, complaint):
    with pytest.raises(ValueError, match=complaint):
        learning.tasks_from_arrays((X, UP), new)


@pytest.mark.parametrize("names", [["d", "c", "b", "a"], [-3, 17, 1000, 2]])
def test_mixed_tasks_take_any_labels(names):
    def mixed(classes):
        labels = np.tile(classes, 100)
        images = learning.Images(X, labels, X[:40], labels[:40])
        return learning.mix_tasks(images, 0.3, classes, validation=20).train

    own, usual = mixed(names), mixed([0, 1, 2, 3])
    assert np.array_equal(own.x, usual.x) and np.array_equal(own.y, usual.y)
