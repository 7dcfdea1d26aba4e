"""The groups of options that commands share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias

from morphfield.options.declaration import option, options

Method: TypeAlias = Literal["mdl", "equal", "given"]
Kind: TypeAlias = Literal["auto", "landmarks"]
Frame: TypeAlias = Literal["template", "mean"]
Optimiser: TypeAlias = Literal["gradient", "nodes"]
PoseRule: TypeAlias = Literal["auto", "keep", "free"]
PostureRule: TypeAlias = Literal["auto", "keep", "remove"]
Piece: TypeAlias = Literal["left", "right", "largest"]
AtomFieldKind: TypeAlias = Literal["auto", "linear", "exact"]
Slide: TypeAlias = Literal["bending", "procrustes", "none"]
FigureFormat: TypeAlias = Literal["pdf", "svg", "png"]
Correction: TypeAlias = Literal["max", "tfce"]
PathName: TypeAlias = str | PathLike[str]
TableLike: TypeAlias = Any
"""A path, a DataFrame or None."""
Labels: TypeAlias = int | str | Sequence[int] | Sequence[str] | Mapping[str, int | Sequence[int]] | None
Names: TypeAlias = str | Sequence[str]
Conditions: TypeAlias = Names | Mapping[str, Any]
Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with the stage, the subjects done and their total."""


@options
class Watched:
    progress: Progress | None = None


@options
class Written(Watched):
    output: PathName | None = option(
        None,
        "A new folder, or an earlier result of this kind to replace.",
        "DIR",
        reads=Path,
        flags=("-o", "--output"),
        required=True,
    )


@dataclass(eq=False, repr=False)
class OfStudy:
    study: Any = option(MISSING, "A study, or its folder.", reads=Path, positional=True)


@dataclass(eq=False, repr=False)
class OfInputs:
    inputs: Any = option(
        MISSING,
        "A folder, files, or a table of ids and paths; or shapes in memory.",
        "INPUT...",
        reads=Path,
        many=True,
        positional=True,
    )


@options
class Parallel:
    jobs: int | None = option(None, "Processes. Default: one a core, up to 8, for long work.", "N", least=1)


@options
class Distributed(Parallel):
    scheduler: str | None = option(None, "Do the work on this dask cluster.", "ADDRESS")


@options
class Seeded:
    seed: int = option(0, "Seed for whatever is random.", "N", least=0)


@options
class Resampled:
    permutations: int = option(5000, "Random draws. The least p is one over this.", "N", least=19)


@options
class Tabled:
    table: TableLike = option(None, "Covariates, joined on the id.", "FILE", reads=Path)
    id_column: str | None = option(None, "The table's column of ids.", "NAME")


@options
class Selected(Tabled):
    where: Conditions = option((), "Only these subjects, such as sex=F or 'age<18'.", "CONDITION", many=True)
    exclude: Names = option((), "Leave this subject out.", "ID", many=True)


@options
class Coded:
    categorical: Names = option((), "Its numbers are codes.", "COLUMN", many=True)


@options
class Adjusted(Coded):
    adjust: Names = option((), "A covariate: a column, a:b, age^2, log(dose) or spline(age).", "TERM", many=True)


@options
class Scaled:
    scale: str | float | None = option(None, "The length of a pixel in mm, where files do not say.", "COLUMN|NUMBER")


@options
class Labelled:
    label: Labels = option(
        None,
        "The object; repeat for several. each: every instance. Default: up to four labels merged, or a study's own.",
        "[NAME=]N[,N]|all|each",
        many=True,
    )


@options
class WithImages:
    images: PathName | Mapping[str, Any] | None = option(
        None, "Grey-level images, named like the subjects.", "DIR|GLOB", reads=Path
    )


@options
class Valued:
    values: Names = option(
        (), "Numbers at each point: an array on the inputs, intensity, width or jacobian.", "NAME", many=True
    )
    depth: float | None = option(
        None, "intensity is the mean down to this depth. Default: the value one voxel down.", "MM", reads=float
    )


@options
class Located(Labelled, WithImages):
    match: str | None = option(None, "Which files in a tree, such as '*/mri/aseg.mgz'.", "GLOB")


@options
class Strict:
    strict: bool = option(False, "Stop if any subject or image cannot be used.")


@options
class Including:
    include: Names = option(
        (), "Take this subject as ordinary, even if it is an outlier or seems an error.", "ID|all", many=True
    )


@options
class Groomings(Scaled):
    """The settings that decide how subjects are read."""

    piece: Piece | None = option(None, "Which one, of several large pieces.", choices=Piece)
    open: bool = option(False, "Outlines are open curves, and surfaces keep even small openings.")
    keep_slices: bool = option(False, "Never move a thick slice that has jumped from the rest.")
    kind: Kind = option("auto", "landmarks: the points correspond, and are not joined into an outline.", choices=Kind)
    method: Method = option(
        "mdl",
        "equal: arc length in 2D, plain registration in 3D. given: the points already correspond.",
        choices=Method,
    )
    slide: Slide | None = option(
        None, "What sliding semilandmarks minimise. Default: bending, if there are any.", choices=Slide
    )


@options
class Enrolled(Including, Selected, Located, Groomings):
    """What `check` and `build` share."""

    pair: Labels = option(None, "Left and right labels: two rows a subject.", "NAME=N,N", many=True)
    landmarks: TableLike = option(
        None, "Points to pin: a table of id, landmark, x, y[, z], a TPS file, or a folder.", "FILE|DIR", reads=Path
    )
    sliders: Any = option(
        None,
        "Semilandmarks: a table of before, slide, after; or of landmark, for a surface.",
        "FILE",
        reads=Path,
        many=True,
    )
    region: PathName = option(
        "auto", "The part to model. shared: what all have. auto: that, on evidence of a cut.", "auto|shared|whole|FILE"
    )
    subject: str | None = option(None, "The subject that the region was drawn on.", "ID", flags=("--from",))

    @property
    def points_are_given(self) -> bool:
        return (
            self.method == "given"
            or self.kind == "landmarks"
            or self.sliders is not None
            or self.slide not in {None, "none"}
        )


@options
class Settings(Strict, Seeded, Groomings):
    """The options of a build that its study keeps."""

    person: str | None = option(None, "Rows with one value in it are of one person or animal.", "COLUMN|none")
    appearance: bool = option(False, "Also learn from the images what segment needs.")
    points: int | str | None = option(None, "Points on each subject. Default: as many as the anatomy needs.", "N|auto")
    pose: PoseRule = option("auto", "keep: they lie alike. free: they do not.", choices=PoseRule)
    mirror: str = option("auto", "Which subjects to mirror.", "auto|never|COLUMN=VALUE")
    posture: PostureRule = option(
        "auto", "keep: turns between objects are shape. remove: they are not.", choices=PostureRule
    )
    keep_size: bool = option(False, "Model size and shape together.")
    curvature: float = option(1.0, "Weight of the curvature cost.", "W")
    compactness: float = option(1.0, "Weight of the description length. More gives a tighter, less true model.", "W")
    invariants: float | None = option(None, "Weight of the images' cost. Default: 1.", "W", reads=float)
    image_scales: Sequence[float] | None = option(
        None, "In the images' units. Default: from the radius.", "4,5,6", reads="numbers"
    )
    optimiser: Optimiser = option("gradient", "nodes: the paper's, for outlines.", choices=Optimiser)
    medial: bool = option(False, "Also fit a medial model (m-rep) to every subject.")
    grid: str | Sequence[int] = option(
        "auto", "Its atoms; 1xC on outlines and tubes. auto: the fewest that fit well, from 15 up.", "RxC|auto"
    )
    figures: int | str = option(
        "auto", "A main figure, and subfigures. auto: those the mean needs.", "N|auto", reads=str
    )
    atom_field: AtomFieldKind = option(
        "auto", "linear and exact are the paper's equations 9 and 8.", choices=AtomFieldKind
    )
    wireframe: TableLike = option(
        None, "Landmarks to link in figures, under the columns from and to.", "FILE", reads=Path
    )
