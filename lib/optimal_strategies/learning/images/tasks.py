"""An old and a new task: mixed from four classes of images, or from any arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _validate
from ..._results import Brief
from ..._threads import Seed, generators
from .fashion_mnist import Images, as_labels, as_numbers


@dataclass(frozen=True, repr=False, eq=False)
class Examples(Brief):
    """Inputs ``x``, shape (2, examples, N), and labels ``y``, shape (2, examples).

    The first axis is the task: old, then new. Both arrays are read-only.
    """

    x: NDArray[np.float32]
    y: NDArray[np.float32]


@dataclass(frozen=True, repr=False, eq=False)
class ImageTasks(Brief):
    """An old and a new task, made by ``mix_tasks`` or ``tasks_from_arrays``.

    Attributes
    ----------
    gamma : float
        The weight of the old task in the new one.
    N : int
        The number of pixels.
    train, validation, test : Examples
        Each has inputs ``x``, shape (2, examples, N), and labels ``y``, shape
        (2, examples), with the old task first. No image serves in two of the three.
    """

    gamma: float
    N: int
    train: Examples
    validation: Examples = field(repr=False)
    test: Examples = field(repr=False)

    def __post_init__(self) -> None:
        _validate.number("gamma", self.gamma, 0.0, 1.0)
        N = _validate.integer("N", self.N, 1, 10**9)
        # The kernels that read these arrays check no index.
        for name in ("train", "validation", "test"):
            part = _validate.instance(name, getattr(self, name), Examples)
            x, y = np.shape(part.x), np.shape(part.y)
            if len(y) != 2 or y[0] != 2 or not y[1] or x != (*y, N):
                raise ValueError(
                    f"{name} must have x of shape (2, examples, N) with N = {N}, and y "
                    f"of shape (2, examples); got {x} and {y}"
                )


def _four_classes(classes: Sequence[Any]) -> list[Any]:
    four = as_labels("classes", classes)
    if four.shape != (4,) or len(set(four.tolist())) < 4:
        raise ValueError(f"classes must be four different classes, got {classes!r:.60}")
    return list(four.tolist())


def _standardise(parts: list[Examples], name: str) -> None:
    """Centre the inputs on the mean of the first part, and give it variance 1."""
    training = parts[0].x
    mean = training.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
    spread = np.float32(np.sqrt(np.square(training - mean).mean(dtype=np.float64)))
    if spread == 0:
        raise ValueError(f"{name} must not all be the same")
    for part in parts:
        part.x[:] -= mean
        part.x[:] /= spread


def _two_pairs(
    images: NDArray[np.uint8],
    labels: NDArray[np.uint8],
    classes: list[Any],
    rng: np.random.Generator,
    name: str,
) -> Examples:
    """The images of each pair of classes, shuffled, with labels +1 and -1."""
    known = np.unique(labels).tolist()
    if missing := [label for label in classes if label not in known]:
        present = ", ".join(map(repr, known[:10]))
        raise ValueError(
            f"classes must all have examples in images, but its {name} lack "
            f"{missing}; they hold {present}"
        )
    pairs = classes[:2], classes[2:]
    rows = [rng.permutation(np.flatnonzero(np.isin(labels, pair))) for pair in pairs]
    count = min(map(len, rows))
    chosen = np.array([row[:count] for row in rows])
    x = images[chosen].reshape(2, count, -1).astype(np.float32)
    y = np.where(np.isin(labels[chosen], classes[::2]), 1, -1).astype(np.float32)
    return Examples(x, y)


def mix_tasks(
    images: Images,
    gamma: float,
    classes: Sequence[Any] = (0, 1, 2, 3),
    *,
    validation: int = 500,
    seed: Seed = 0,
) -> ImageTasks:
    """An old task, and a new one that contains a share `gamma` of it.

    The old task gives ``classes[0]`` the label +1 and ``classes[1]`` the label -1. The
    other two classes are labelled likewise, and their images are paired at random with
    those of the old task. An example of the new task is ``gamma`` times the old example
    plus ``1 - gamma`` times its partner, input and label alike. Pixels are first
    centred on the mean training image and divided by one overall standard deviation.

    Parameters
    ----------
    images : Images
        From ``load_fashion_mnist``, or made from your own arrays.
    gamma : float
        From 0 (the other two classes alone) to 1 (the old task again).
    classes : four different labels
        Each must have training and test images.
    validation : int
        The number of training examples of each task to hold out.
    seed : int, Generator or None
        Fixes the pairing and which examples are held out.

    Returns
    -------
    ImageTasks
        The training, validation and test examples of both tasks.
    """
    _validate.instance("images", images, Images)
    gamma = _validate.number("gamma", gamma, 0.0, 1.0)
    four = _four_classes(classes)
    (rng,) = generators(seed, 1)
    seen = _two_pairs(
        images.train_images, images.train_labels, four, rng, "train_labels"
    )
    test = _two_pairs(images.test_images, images.test_labels, four, rng, "test_labels")
    held = _validate.integer("validation", validation, 1, seen.y.shape[1] - 1)
    parts = [
        Examples(seen.x[:, rows].copy(), seen.y[:, rows].copy())
        for rows in (slice(held, None), slice(held))
    ] + [test]
    if not all(np.ptp(part.y, axis=1).all() for part in (parts[0], test)):
        raise ValueError(
            "pairing the tasks and holding out the validation examples leaves a class "
            "empty: lower validation, or give images more examples of its rarest class"
        )
    _standardise(parts, "the train_images of images")
    for part in parts:
        for values in (part.x, part.y):
            values[1] = gamma * values[0] + (1 - gamma) * values[1]
            values.flags.writeable = False
    return ImageTasks(gamma, test.x.shape[2], *parts)


def _targets(name: str, labels: NDArray[Any], positive: Any) -> Any:
    """What the network is to answer: ±1 for classes, or else the numbers given."""
    kinds = np.unique(labels).tolist()
    if positive is not None:
        chosen = [kind for kind in kinds if kind in positive]
    elif len(kinds) <= 2:
        chosen = kinds[1:]
    elif labels.dtype.kind == "f":
        return labels
    else:
        raise ValueError(
            f"{name} has {len(kinds):,} classes, and the network one output: list "
            "those that count as +1 in positive, or give floats to fit as numbers"
        )
    if not 0 < len(chosen) < len(kinds):
        raise ValueError(
            f"{name} must have labels on both sides of the split that positive makes, "
            f"but it holds {kinds!r:.80}"
        )
    return np.where(np.isin(labels, chosen), 1.0, -1.0)


def _task(name: str, task: Any, positive: Any) -> tuple[Any, Any]:
    if not isinstance(task, tuple | list) or len(task) != 2:
        raise TypeError(f"{name} must be a pair (inputs, labels), got {task!r:.60}")
    x = as_numbers(f"the inputs of {name}", task[0])
    labels = as_labels(f"the labels of {name}", task[1])
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if x.ndim < 2 or not x.size or labels.shape != x.shape[:1]:
        raise ValueError(
            f"{name} must have a row of inputs and one label for each example, got "
            f"shapes {x.shape} and {labels.shape}"
        )
    return x.reshape(len(x), -1), _targets(name, labels, positive)


def tasks_from_arrays(
    old: tuple[Any, Any],
    new: tuple[Any, Any],
    *,
    positive: Any = None,
    validation: float = 0.1,
    test: float = 0.2,
    seed: Seed = 0,
) -> ImageTasks:
    """An old and a new task from your own data, for ``train_on_images``.

    Both are shuffled and cut to the length of the shorter. Inputs are centred on the
    training mean, and divided by one overall standard deviation.

    Parameters
    ----------
    old, new : pairs (inputs, labels)
        Inputs have shape (examples, ...), with as many entries in both tasks. Two kinds
        of label, of any type, become -1 and +1 in sorted order. Floats with more values
        are fitted as numbers, centred and scaled to variance 1 over the training part.
    positive : list of labels, optional
        Those that count as +1, in either task; all others count as -1.
    validation, test : float
        The shares of the examples to hold out.
    seed : int, Generator or None
        Fixes which examples are held out.

    Returns
    -------
    ImageTasks
        Its ``gamma`` is 0, since nothing is mixed.

    Examples
    --------
    >>> import numpy as np
    >>> from optimal_strategies import learning
    >>> x = np.random.default_rng(0).normal(size=(2, 3000, 20))
    >>> old = x[0], np.where(x[0, :, 0] > 0, "cat", "dog")
    >>> tasks = learning.tasks_from_arrays(old, (x[1], x[1, :, 1] + x[1, :, 2]))
    >>> never, half = (
    ...     learning.train_on_images(tasks, p, first_steps=1000, steps=1000, eta=0.3)
    ...     for p in (0, 0.5)
    ... )
    >>> bool(half.errors.mean[-1, 0] < never.errors.mean[-1, 0])  # on the old task
    True
    """
    if positive is not None:
        positive = as_labels("positive", positive).ravel().tolist()
    pairs = _task("old", old, positive), _task("new", new, positive)
    for label in positive or ():
        if not any(label in np.ravel(task[1]).tolist() for task in (old, new)):
            raise ValueError(f"positive lists {label!r}, which labels no example")
    if len(sizes := {x.shape[1] for x, _ in pairs}) > 1:
        raise ValueError(f"old and new must have inputs of one size, got {sizes}")
    count = min(len(y) for _, y in pairs)
    first, second = (
        math.ceil(count * _validate.number(name, share, 0, 1, above=True, below=True))
        for name, share in (("validation", validation), ("test", test))
    )
    if count - first - second < 2:
        raise ValueError(
            f"validation and test must leave two examples of old and of new to train "
            f"on, but they take {first + second:,} of {count:,}"
        )
    (rng,) = generators(seed, 1)
    orders = [rng.permutation(len(y))[:count] for _, y in pairs]
    x, y = (
        np.array([pair[k][order] for pair, order in zip(pairs, orders, strict=True)])
        for k in (0, 1)
    )
    rows = slice(first + second, None), slice(first), slice(first, first + second)
    for name, targets in zip(("old", "new"), y, strict=True):
        training = targets[rows[0]]
        if not np.ptp(training):
            raise ValueError(f"the training labels of {name} must not all be the same")
        if (abs(targets) != 1).any():
            targets[:] = (targets - training.mean()) / training.std()
    # A large offset or an extreme unit would not survive single precision.
    x = x - x[:, rows[0]].mean(axis=(0, 1))
    x /= abs(x).max() or 1.0
    parts = [Examples(*(a[:, r].astype(np.float32, "C") for a in (x, y))) for r in rows]
    _standardise(parts, "the inputs of old and new")
    for part in parts:
        part.x.flags.writeable = part.y.flags.writeable = False
    return ImageTasks(0.0, x.shape[2], *parts)
