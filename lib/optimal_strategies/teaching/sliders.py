"""One call gives live sliders in a notebook, stored frames online, a still in print."""

import gzip
import html
import inspect
import itertools
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from IPython.display import display
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .. import _validate
from . import pictures
from .redraw import Redrawer

MAX_FRAMES = 500
PLACEHOLDER = {"text/plain": "Sliders: run this cell to move them."}

Draw = Callable[[tuple[int, ...]], str]


class Slider:
    """The stops of one slider.

    Parameters
    ----------
    symbol : str
        The symbol in plain text, such as ``"θ_a"``; an underscore starts a subscript.
    meaning : str
        A few words on what the symbol stands for.
    values : array of shape (stops,)
        Two or more distinct numbers. Integers reach the callback as integers.
    start : float, optional
        The slider starts at the stop nearest to this; by default, in the middle.
    """

    def __init__(
        self, symbol: str, meaning: str, values: ArrayLike, start: float | None = None
    ) -> None:
        self.symbol = _validate.instance("symbol", symbol, str)
        self.meaning = _validate.instance("meaning", meaning, str)
        stops = _validate.array("values", values, -1e300, 1e300, shape=(None,))
        if len(stops) < 2 or len(set(stops)) < len(stops):
            raise ValueError("values must hold two or more numbers, all different")
        self.values: list[float] = np.asarray(values).tolist()
        self.start = len(stops) // 2
        if start is not None:
            start = _validate.number("start", start, stops.min(), stops.max())
            self.start = int(np.abs(stops - start).argmin())
        for digits in range(3, 18):
            self.readings = [
                f"{x:.0f}" if 100 <= abs(x) < 1e7 and x % 1 == 0 else f"{x:.{digits}g}"
                for x in stops
            ]
            if len(set(self.readings)) == len(stops):
                break

    @property
    def label(self) -> str:
        """The symbol and its meaning, as HTML."""
        symbol = re.sub(r"_(\w+)", r"<sub>\1</sub>", html.escape(self.symbol))
        return f"<i>{symbol}</i>, {html.escape(self.meaning)}"


def explore(
    fig: Figure, update: Callable[..., str | None], alt: str, /, **sliders: Slider
) -> None:
    """Show `fig` with sliders that redraw it.

    In a notebook the sliders call `update` as they move, and each corner of their
    ranges is tried at once, so that a broken callback fails the cell. For the site,
    every combination of stops (at most 500) is drawn in advance.

    Parameters
    ----------
    fig : Figure
        The figure, with its axes labelled and its artists in place.
    update : callable
        Takes one keyword per slider and changes the artists. It may return a line of
        plain text, which is shown beneath the sliders.
    alt : str
        What the figure shows, for a reader who cannot see it.
    **sliders : Slider
        One for each argument of `update`.
    """
    _validate.instance("fig", fig, Figure)
    _validate.function("update", update)
    if not sliders:
        raise ValueError("sliders must hold at least one name=Slider(...)")
    for name, slider in sliders.items():
        _validate.instance(name, slider, Slider)
    try:
        inspect.signature(update).bind(**sliders)
    except TypeError as error:
        raise TypeError(f"update must take one argument per slider: {error}") from None
    frames = math.prod(len(slider.values) for slider in sliders.values())
    if pictures.is_static() and frames > MAX_FRAMES:
        raise ValueError(f"sliders may have {MAX_FRAMES} combinations, not {frames}")

    def draw(position: tuple[int, ...]) -> str:
        stops = zip(sliders.items(), position, strict=True)
        values = {name: slider.values[index] for (name, slider), index in stops}
        text = update(**values)
        text = text if isinstance(text, str) else ""
        if re.search(r"\bnan\b", text) or _has_lost_curve(fig):
            raise ValueError(f"update produced NaN at {values}")
        return text

    start = tuple(slider.start for slider in sliders.values())
    if not pictures.is_static():
        ends = ((0, len(slider.values) - 1) for slider in sliders.values())
        for corner in itertools.product(*ends):
            draw(corner)
    text = draw(start)
    pictures.prepare(fig, alt)
    bundle = _stored if pictures.is_static() else _live
    shown = bundle(fig, draw, alt, list(sliders.values()), text)
    display({**shown, **PLACEHOLDER}, raw=True)


def _has_lost_curve(fig: Figure) -> bool:
    """Whether a curve is NaN throughout; a few NaNs are just gaps in it."""
    curves = (np.asarray(line.get_xydata()) for ax in fig.axes for line in ax.lines)
    return any(len(xy) and np.isnan(xy).any(axis=1).all() for xy in curves)


def _live(
    fig: Figure, draw: Draw, alt: str, sliders: list[Slider], text: str
) -> Mapping[str, Any]:
    import ipywidgets as widgets

    full = {"width": "100%", "max_width": f"{pictures.width(fig)}px", "margin": "0"}
    picture = Redrawer(fig)
    # An Image widget has no alt text, and breaks if it is given a tooltip.
    image = widgets.HTML(pictures.image_tag(fig, picture(), alt), layout=full)
    readout = widgets.HTML(html.escape(text), layout=full)
    controls = [
        widgets.SelectionSlider(
            options=slider.readings,
            index=slider.start,
            description=slider.label,
            description_allow_html=True,
            style={"description_width": "initial"},
            layout=full,
        )
        for slider in sliders
    ]

    def redraw(_: Any) -> None:
        try:
            text = draw(tuple(control.index for control in controls))
            image.value = pictures.image_tag(fig, picture(), alt)
        except Exception as error:
            # JupyterLab would bury the error in its log and leave the old picture.
            readout.value = f"<b>Not redrawn:</b> {html.escape(repr(error))}"
            raise
        readout.value = html.escape(text)

    for control in controls:
        control.observe(redraw, "index")
    return widgets.VBox([image, *controls, readout])._repr_mimebundle_()


def _stored(
    fig: Figure, draw: Draw, alt: str, sliders: list[Slider], text: str
) -> Mapping[str, Any]:
    settings = ",  ".join(f"{s.symbol} = {s.readings[s.start]}" for s in sliders)
    still = pictures.print_png(fig, f"Still at {settings}")
    first = pictures.image_tag(fig, pictures.svg(fig), alt)

    # Frames share most of their SVG tags, so each distinct tag is stored once.
    tags: dict[str, int] = {}
    frames, texts = [], []
    for position in itertools.product(*(range(len(s.values)) for s in sliders)):
        texts.append(draw(position))
        pieces = pictures.svg(fig).split("<")
        frames.append([tags.setdefault(piece, len(tags)) for piece in pieces])
    readings = [slider.readings for slider in sliders]
    film = {"tags": list(tags), "frames": frames, "texts": texts, "readings": readings}
    packed = gzip.compress(json.dumps(film, separators=(",", ":")).encode(), mtime=0)

    rows = "".join(
        f"<label><span>{s.label}</span>"
        f'<input type="range" min="0" max="{len(s.values) - 1}" value="{s.start}" '
        f'aria-valuetext="{s.readings[s.start]}" autocomplete="off">'
        f'<span class="reading" aria-hidden="true">{s.readings[s.start]}</span></label>'
        for s in sliders
    )
    page = (
        f'<div class="explore" data-film="{pictures.encode(packed)}">{first}{rows}'
        f'<p class="readout" aria-live="polite">{html.escape(text)}</p></div>'
    )
    return {"text/html": page, "image/png": pictures.encode(still)}
