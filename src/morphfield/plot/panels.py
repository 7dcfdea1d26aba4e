"""One shape on one set of axes, with its scale bar and orientation; and rows of those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from itertools import compress
from os import PathLike
from textwrap import fill
from typing import Any, ParamSpec, TypeAlias

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, unit
from morphfield.geometry.mesh import Mesh
from morphfield.library.load import load
from morphfield.options.declaration import check_choice
from morphfield.options.groups import TableLike
from morphfield.plot.shading import Raster
from morphfield.study.canvas import Canvas
from morphfield.study.study import Study
from morphfield.wording import counted

DPI = 300
# In inches: the width of a page, and of a column.
PAGE, COLUMN = 7.0, 3.4
INK, PLAIN = "#1d2733", "#d9d4c7"
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
# A user's names stay text, and editors can change it.
STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 10,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
DIVERGING = LinearSegmentedColormap.from_list(
    "inward to outward", ["#2166ac", "#92c5de", "#eeeeee", "#f4a582", "#b2182b"]
)
FAULTS = LinearSegmentedColormap.from_list("none to much", ["#e1e1e1", "#f0d732", "#b2182b"])
ONE_SIDED = LinearSegmentedColormap.from_list("none to most", ["#f4f4f6", "#9e9ac8", "#3f007d"])
# More landmarks than this go unnamed, since the names would hide them.
MOST_NAMES = 60
View: TypeAlias = "str | ArrayLike | None"
"""A side such as "left", or a direction to look from."""
P = ParamSpec("P")


def styled(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Returns the drawing function, made to run in `STYLE`."""

    @wraps(draw)
    def function(*positional: P.args, **named: P.kwargs) -> Figure:
        with mpl.rc_context(STYLE):
            return draw(*positional, **named)

    return function


def result_of(result_or_folder: Any, *needs: str, wireframe: TableLike = None) -> Any:
    """Returns the result, loaded if need be, with any `wireframe`. It must have one of the attributes in `needs`."""
    result = load(result_or_folder) if isinstance(result_or_folder, str | PathLike) else result_or_folder
    result = result.fitted if getattr(result, "fitted", None) else result
    if not any(hasattr(type(result), name) or name in getattr(result, "__dict__", ()) for name in needs):
        raise InputError(
            f"a {type(result).__name__} has no {needs[0]} to draw; docs/reference/figures.md lists what each result has"
        )
    if wireframe is None:
        return result
    canvas = canvas_of(result).with_wireframe(wireframe)
    if isinstance(result, Study):
        return replace(result, settings=replace(result.settings, wireframe=wireframe))
    return replace(result, canvas=canvas)


def canvas_of(result: Any) -> Canvas:
    return Canvas.of(result) if isinstance(result, Study) else result.canvas


def view_of(canvas: Canvas, view: View) -> FloatArray:
    """Returns the rotation whose rows point right, up and towards the eye, for a side or a direction."""
    if view is None or canvas.dim == 2:
        return canvas.view
    if isinstance(view, str):
        directions = canvas.directions | dict(
            zip(("front", "back", "top", "bottom"), canvas.view[[2, 2, 1, 1]] * [[1], [-1], [1], [-1]], strict=True)
        )
        check_choice("view", view, list(directions))
        view = directions[view]
    if np.shape(view) != (3,) or not np.any(view):
        raise InputError("`view` takes a side, or a direction to look from such as (0, 0, 1)")
    return canvas.view_from(np.asarray(view, dtype=float))


def grid_of(ax: Any, rows: int, columns: int, aspect: float = 0.75, width: float = PAGE) -> tuple[Figure, list[Axes]]:
    """Returns a new figure and axes that are `aspect` times as high as wide, or else the user's."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) != rows * columns:
            raise InputError(f"this figure has {counted(rows * columns, 'panel')}; give `ax` as many axes")
        return axes[0].figure, axes
    from matplotlib import pyplot

    side = min((width - 0.8) / columns, 3.2 / aspect)
    figure, grid = pyplot.subplots(
        rows,
        columns,
        squeeze=False,
        figsize=(side * columns + 0.8, rows * (side * aspect + 0.22) + 0.35),
        dpi=120,
        layout="constrained",
    )
    return figure, list(grid.ravel())


def scale_of(values: ArrayLike, signed: bool) -> ScalarMappable:
    """Returns a colour scale that holds the values, and is centred on zero if they are `signed`."""
    top = float(np.nanmax(np.abs(values), initial=0)) or 1.0
    return (
        ScalarMappable(Normalize(-top, top), DIVERGING)
        if signed
        else ScalarMappable(Normalize(np.nanmin(values), np.nanmax(values)), "viridis")
    )


def bar_ticks() -> MaxNLocator:
    """Returns a colour bar's ticks. Ones that follow its height can change late, and push its label off the page."""
    return MaxNLocator(7, steps=[1, 2, 5, 10])


def _colours(values: FloatArray | None, scale: ScalarMappable | None, plain: str) -> FloatArray:
    """Returns the colours (values, 4) of values on a scale or that are colours already, or else the plain one."""
    if values is not None and scale is not None:
        return scale.to_rgba(values)
    return values if values is not None and values.ndim == 2 else to_rgba_array(plain)


def _with_room(figure: Figure, text: str, size: float, lines_free: int) -> str:
    """Returns the text wrapped to the figure's width, and makes the figure taller for all but `lines_free` of it."""
    # matplotlib's own wrapping reads text between dollar signs as mathematics. A letter is about 0.56 em wide.
    wrapped = "\n".join(fill(line, int(128 / size * figure.get_figwidth())) for line in text.splitlines())
    figure.set_figheight(figure.get_figheight() + (wrapped.count("\n") + 1 - lines_free) * 1.25 * size / 72)
    return wrapped


def add_caption(figure: Figure, is_new_figure: bool, text: str) -> None:
    """Writes sentences below a new figure, on how to read it. A figure that is the user's gets none."""
    if is_new_figure and text:
        figure.supxlabel(_with_room(figure, text, STYLE["font.size"], lines_free=0), size=STYLE["font.size"])


def finish(
    figure: Figure,
    axes: Sequence[Axes],
    is_new_figure: bool,
    title: str,
    scale: ScalarMappable | None = None,
    label: str = "",
) -> Figure:
    """Adds the colour bar and the title, and returns the figure. A figure that is the user's keeps its title."""
    if scale:
        shrink = min(0.85, 2.2 / figure.get_figheight())
        figure.colorbar(scale, ax=list(axes), label=label, ticks=bar_ticks(), shrink=shrink, aspect=18, pad=0.02)
    if is_new_figure:
        figure.suptitle(_with_room(figure, title, STYLE["figure.titlesize"], lines_free=1))
    elif len(axes) == 1:
        axes[0].set_title(title)
    return figure


@dataclass(frozen=True)
class Frame:
    """A frame holds the limits that panels share, so that they are to one scale."""

    canvas: Canvas
    low: FloatArray
    high: FloatArray

    @classmethod
    def around(cls, canvas: Canvas, shapes: Sequence[FloatArray], views: Sequence[FloatArray]) -> Frame:
        """Returns a frame that holds the shapes in every view, with room below for the scale bar and orientation."""
        projected = np.vstack([points @ view[:2].T for points in shapes for view in views])
        low, high = projected.min(axis=0), projected.max(axis=0)
        size = np.ptp(projected, axis=0).max()
        below = np.array([0, 0.16 if canvas.oriented else 0.08]) * size
        if canvas.y_down:
            return cls(canvas, low - 0.04 * size, high + 0.04 * size + below)
        return cls(canvas, low - 0.04 * size - below, high + 0.04 * size)

    @property
    def aspect(self) -> float:
        return float((self.high - self.low)[1] / (self.high - self.low)[0])

    def panel(self, ax: Axes, view: FloatArray, title: str = "", bar: bool = True, letters: bool = True) -> Panel:
        """Returns a panel on these axes, with its limits, and perhaps a scale bar and the letters of the sides."""
        ax.set(
            xlim=(self.low[0], self.high[0]),
            ylim=(self.high[1], self.low[1]) if self.canvas.y_down else (self.low[1], self.high[1]),
            aspect=1,
            xticks=[],
            yticks=[],
            title=title,
        )
        ax.spines[:].set_visible(False)
        width = (self.high - self.low)[0]
        if bar:
            length = max(
                step for step in np.array([1, 2, 5]) * 10 ** np.floor(np.log10(width / 4)) if step <= width / 4 + 1e-12
            )
            ax.plot(
                [0.98 - length / width, 0.98],
                [0.02, 0.02],
                color=INK,
                lw=1.5,
                transform=ax.transAxes,
                solid_capstyle="butt",
            )
            ax.text(
                0.98, 0.035, f"{length:g} {self.canvas.unit}", ha="right", va="bottom", size=7, transform=ax.transAxes
            )
        origin = self.low + 0.11 * width
        steps = {name: view[:2] @ direction for name, direction in self.canvas.directions.items() if letters}
        drawn: list[FloatArray] = []
        # In an oblique view two axes can point the same way, and the letters would cover each other.
        for name, step in sorted(steps.items(), key=lambda named_step: -np.linalg.norm(named_step[1])):
            if np.linalg.norm(step) > 0.45 and all(unit(step) @ other < 0.87 for other in drawn):
                drawn.append(unit(step))
                ax.plot(*np.column_stack([origin, origin + 0.045 * width * step]), color=INK, lw=0.6)
                x, y = origin + 0.08 * width * unit(step)
                ax.text(x, y, name[0].upper(), ha="center", va="center", size=7)
        return Panel(self, ax, view)


@dataclass(frozen=True)
class Label:
    text: str
    at: FloatArray  # (2,): what it points at, in the panel's coordinates
    colour: str = INK
    is_strong: bool = False


@dataclass
class Panel:
    frame: Frame
    ax: Axes
    view: FloatArray
    depths: FloatArray | None = None  # of the last surface, in pixels
    pixel: float = 1.0
    labels: list[Label] = field(default_factory=list)  # for `write_labels`

    def shape(
        self,
        points: FloatArray,
        cells: IntArray,
        values: FloatArray | None = None,
        scale: ScalarMappable | None = None,
        marked: BoolArray | None = None,
        colour: str = PLAIN,
    ) -> None:
        """Draws a shape coloured by `values`, with a line around what is `marked`.

        With no `scale`, the values may be colours (points, 4). Landmarks are linked by the canvas's wireframe.
        """
        projected = points @ self.view.T
        if len(cells) and cells.shape[1] == 3:
            self._draw_surface(projected, cells, values, scale, marked, colour)
            return
        colours = _colours(values, scale, INK if colour == PLAIN else colour)
        if not len(cells):
            self.wireframe(points, "#8794a1" if colour == PLAIN else colour)
            widths: Any = 0.4 + (0 if marked is None else 1.1 * marked)
            self.ax.scatter(
                projected[:, 0],
                projected[:, 1],
                min(28, 3000 / len(projected)) * (0.4 if values is None else 1),
                colours,
                edgecolors=INK,
                linewidths=widths,
                zorder=3,
            )
            return
        segments = projected[cells]
        if values is not None:
            widths = 3.6 + (np.zeros(len(cells)) if marked is None else 2.4 * marked[cells].all(axis=1))
            self.ax.add_collection(
                LineCollection(list(segments), colors=INK, linewidths=widths, capstyle="round"), False
            )
        segment_colours = colours if values is None else colours[cells].mean(axis=1)
        self.ax.add_collection(
            LineCollection(
                list(segments), colors=segment_colours, linewidths=1.2 if values is None else 3, capstyle="round"
            ),
            False,
        )

    def wireframe(self, points: FloatArray, colour: str) -> None:
        """Draws the canvas's links between these landmarks."""
        if len(links := self.frame.canvas.links) and len(points) == len(self.frame.canvas.mean.points):
            lines = LineCollection(list(points[links] @ self.view[:2].T), colors=colour, linewidths=0.8, zorder=2)
            self.ax.add_collection(lines, False)

    def arrows(self, starts: FloatArray, ends: FloatArray, colour: str = INK) -> None:
        """Draws an arrow from each start to its end."""
        (x, y), (across, up) = self.view[:2] @ starts.T, self.view[:2] @ (ends - starts).T
        if across.any() or up.any():
            in_data: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "minlength": 0}
            self.ax.quiver(
                x, y, across, up, color=colour, units="inches", width=0.011, headwidth=4, zorder=4, **in_data
            )

    def name_landmarks(self, points: FloatArray) -> None:
        """Gathers the names of landmarks at these points, for `write_labels`."""
        if len(names := self.frame.canvas.landmark_labels) <= MOST_NAMES:
            self.labels.extend(map(Label, names, points @ self.view[:2].T))

    def _draw_surface(
        self,
        projected: FloatArray,
        faces: IntArray,
        values: FloatArray | None,
        scale: ScalarMappable | None,
        marked: BoolArray | None,
        colour: str,
    ) -> None:
        """Draws a mesh as a shaded image, and keeps its depths for `marks`."""
        low, high = self.frame.low, self.frame.high
        figure = self.ax.get_figure(root=True)
        assert figure is not None
        self.pixel = (high - low)[0] / min(
            self.ax.get_position(original=True).width * figure.get_figwidth() * DPI * 1.15, 1400
        )
        columns, rows = np.ceil((high - low) / self.pixel).astype(int).tolist()
        points = (projected - [*low, 0]) / self.pixel
        raster = Raster.of(points, faces, (rows, columns))
        depths = raster.weights @ points[:, 2]
        normals = Mesh.of(points, faces).vertex_normals
        colours = _colours(None if values is None else raster.weights @ values, scale, colour)
        light = raster.lights(normals, depths)
        if marked is not None:
            light[raster.border_of(raster.weights @ (1.0 * marked) > 0.5)] = 0.1
        pixels = np.column_stack([255 * colours[:, :3] * light[:, None], np.full(len(light), 255)]).astype(np.uint8)
        left, bottom = low - self.pixel / 2
        extent = (left, left + columns * self.pixel, bottom, bottom + rows * self.pixel)
        limits = self.ax.axis()
        self.ax.imshow(raster.image(pixels, 0), origin="lower", extent=extent, interpolation="antialiased")
        self.ax.axis(limits)
        self.depths = raster.image(depths, -np.inf)

    def ring(self, point: FloatArray) -> None:
        """Draws a ring around a point, unless the surface hides it."""
        x, y = self.view[:2] @ point[None][self._in_sight(point[None])].T
        self.ax.scatter(x, y, 110, facecolors="none", edgecolors="black", linewidths=1.1, zorder=5)

    def _in_sight(self, points: FloatArray) -> BoolArray:
        """Returns which of the points the last surface does not hide."""
        projected = points @ self.view.T
        shown = np.ones(len(projected), dtype=bool)
        if self.depths is not None:
            x, y = (
                np.clip(
                    np.rint((projected[:, :2] - self.frame.low) / self.pixel), 0, np.array(self.depths.shape[::-1]) - 1
                )
                .astype(int)
                .T
            )
            shown = projected[:, 2] / self.pixel > self.depths[y, x] - 0.02 * max(self.depths.shape)
        return shown

    def marks(
        self,
        points: FloatArray,
        names: Sequence[str] = (),
        size: float = 14,
        colour: str = PALETTE[1],
        is_strong: bool = False,
    ) -> None:
        """Draws those of the points that the surface does not hide, and gathers their names as labels."""
        projected, shown = points @ self.view.T, self._in_sight(points)
        self.ax.scatter(
            projected[shown, 0],
            projected[shown, 1],
            size,
            colour,
            edgecolors="white",
            linewidths=0.4 if size > 8 else 0.0,
            zorder=4,
        )
        labels = (Label(name, at, is_strong=is_strong) for name, at in zip(names, projected[:, :2], strict=False))
        self.labels.extend(compress(labels, shown))
