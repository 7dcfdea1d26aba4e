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
    jobs: int | None = option(
        None, "How many processes to use. Default: for long work, one for each core, up to 8.", "N", least=1
    )


@options
class Distributed(Parallel):
    scheduler: str | None = option(None, "Do the work on this dask cluster.", "ADDRESS")


@options
class Seeded:
    seed: int = option(0, "The seed of the random numbers.", "N", least=0)


@options
class Resampled:
    permutations: int = option(5000, "How many random draws. The smallest p is about one over this.", "N", least=19)


@options
class Tabled:
    table: TableLike = option(None, "A table of covariates, joined on the id.", "FILE", reads=Path)
    id_column: str | None = option(None, "The table's column of ids.", "NAME")


@options
class Selected(Tabled):
    where: Conditions = option((), "Use only these subjects, such as sex=F or 'age<18'.", "CONDITION", many=True)
    exclude: Names = option((), "Leave this subject out.", "ID", many=True)


@options
class Coded:
    categorical: Names = option((), "A column whose numbers are codes for groups.", "COLUMN", many=True)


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
        "The object's label. Repeat it for several objects. each: every instance is a subject. "
        "Default: the study's labels, or else up to four labels merged.",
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
        (), "A value to store at each point: intensity, width, jacobian, or an array on the inputs.", "NAME", many=True
    )
    depth: float | None = option(
        None, "Average the intensity down to this depth. Default: read it one voxel down.", "MM", reads=float
    )


@options
class Located(Labelled, WithImages):
    match: str | None = option(None, "Which files to read in a tree of folders, such as '*/mri/aseg.mgz'.", "GLOB")


@options
class Strict:
    strict: bool = option(False, "Stop if any subject or image cannot be used.")


@options
class Including:
    include: Names = option(
        (), "Take this subject as ordinary, even if it is an outlier or seems to be an error.", "ID|all", many=True
    )


@options
class Groomings(Scaled):
    """The settings that decide how subjects are read."""

    piece: Piece | None = option(None, "Which piece to keep, if a shape has several large ones.", choices=Piece)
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

    pair: Labels = option(None, "The left and right labels. Each input then gives two subjects.", "NAME=N,N", many=True)
    landmarks: TableLike = option(
        None, "Points to pin: a table of id, landmark, x, y[, z], a TPS file, or a folder.", "FILE|DIR", reads=Path
    )
    sliders: Any = option(
        None,
        "A table of semilandmarks, with the columns before, slide, after for curves, or landmark for a surface.",
        "FILE",
        reads=Path,
        many=True,
    )
    region: PathName = option(
        "auto",
        "The part to model. shared: the part that all subjects have. auto: that part, if some seem cut off.",
        "auto|shared|whole|FILE",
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

    person: str | None = option(None, "The column that says which person or animal each row is of.", "COLUMN|none")
    appearance: bool = option(False, "Also learn what the objects look like in the images, for segment.")
    points: int | str | None = option(
        None, "How many points each subject gets. Default: as many as the anatomy needs.", "N|auto"
    )
    pose: PoseRule = option(
        "auto", "keep: the subjects are oriented alike. free: they may lie any way.", choices=PoseRule
    )
    mirror: str = option("auto", "Which subjects to mirror.", "auto|never|COLUMN=VALUE")
    posture: PostureRule = option(
        "auto", "keep: turns between objects count as shape. remove: they are taken out.", choices=PostureRule
    )
    keep_size: bool = option(False, "Model size and shape together.")
    curvature: float = option(1.0, "Weight of the curvature cost.", "W")
    compactness: float = option(
        1.0, "Weight of the description length. More gives a tighter model, with less accurate points.", "W"
    )
    invariants: float | None = option(None, "Weight of the images' cost. Default: 1.", "W", reads=float)
    image_scales: Sequence[float] | None = option(
        None,
        "The Gaussian scales of the images' cost, in their units. Default: set from the radius.",
        "4,5,6",
        reads="numbers",
    )
    optimiser: Optimiser = option(
        "gradient", "nodes: the MDL paper's search, which is slower and only for outlines.", choices=Optimiser
    )
    medial: bool = option(False, "Also fit a medial model (m-rep) to every subject.")
    grid: str | Sequence[int] = option(
        "auto",
        "The medial model's rows and columns of atoms; 1xC for outlines and tubes. auto: enough to fit well.",
        "RxC|auto",
    )
    figures: int | str = option(
        "auto",
        "The most medial figures, counting the main one. auto: as many as the mean shape needs.",
        "N|auto",
        reads=str,
    )
    atom_field: AtomFieldKind = option(
        "auto",
        "The atoms' Markov field. linear and exact are the multi-scale paper's equations 9 and 8.",
        choices=AtomFieldKind,
    )
    wireframe: TableLike = option(
        None, "A table of landmarks to link in figures, with the columns from and to.", "FILE", reads=Path
    )
