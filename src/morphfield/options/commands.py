"""The options of each command. A command's docstring is its help."""

from collections.abc import Sequence
from dataclasses import MISSING
from pathlib import Path
from typing import Any, Literal, TypeAlias

from morphfield.options.declaration import option, options
from morphfield.options.groups import (
    Adjusted,
    Coded,
    Conditions,
    Correction,
    Distributed,
    Enrolled,
    FigureFormat,
    Frame,
    Including,
    Labelled,
    Located,
    Names,
    OfInputs,
    OfStudy,
    Parallel,
    PathName,
    PoseRule,
    Resampled,
    Scaled,
    Seeded,
    Selected,
    Settings,
    Strict,
    Tabled,
    TableLike,
    Valued,
    Watched,
    WithImages,
    Written,
)

ExportFormat: TypeAlias = Literal[
    "model", "csv", "gifti", "shapeworks", "statismo", "tps", "markups", "m3d", "srep", "srep-xml"
]


@options
class DemoOptions(Watched):
    """Build a study of a generated cohort, with no download."""

    output: PathName = option(
        "morphfield-demo", "Where to write.", "DIR", reads=Path, flags=("-o", "--output"), positional=True
    )


@options
class CheckOptions(Watched, Parallel, Enrolled, OfInputs):
    """Show what would be read, repaired or left out, and why."""


@options
class ModelOptions(Valued, Distributed, Settings, Enrolled, Watched):
    """All that `build` takes but its inputs and its output."""

    symmetry: TableLike = option(None, "The object is bilateral. A table pairs its landmarks.", "auto|FILE")


@options
class BuildOptions(ModelOptions, Written, OfInputs):
    """Build a cohort's shape model and report.

    INPUT is a folder of outlines, masks or meshes, or such files, or a table with the columns id and path.
    """


@options
class SampleOptions(Seeded, Coded, Tabled, Written, OfStudy):
    """Draw shapes from a study's model."""

    count: int | None = option(None, "How many random shapes. Default: 10.", "N", least=1)
    scores: Any = option(None, "In standard deviations; or a table, a shape a row.", "2,0,-1|FILE", reads="scores")
    at: Conditions = option(
        (), "The shape with these measures, or expected with these covariates.", "COLUMN=VALUE", many=True
    )
    table: TableLike = option(
        None,
        "Covariates for --at, joined on the id. With no --at, the values of a shape in each row.",
        "FILE",
        reads=Path,
    )
    template: PathName | None = option(
        None, "Your own mesh of one subject, to deform into each sample.", "MESH", reads=Path
    )
    subject: str | None = option(None, "Whose mesh that is. Default: whoever it lies on.", "ID|mean", flags=("--from",))
    frame: Frame = option("template", "Where the samples of a template lie.", choices=Frame)
    format: str | None = option(
        None, "Also write meshes as stl, ply or obj; with a template, as inp, msh, vtu...", "EXT"
    )


@options
class QuestionOptions(Seeded, Adjusted, Selected, Written, OfStudy):
    within: str | None = option(
        None, "Rows with one value in it are of one person. Default: found by its name.", "COLUMN|none"
    )
    ignore_resolution: bool = option(
        False, "Do not adjust for the size of the voxels, even where it goes with the column."
    )


@options
class CompareOptions(Resampled, QuestionOptions):
    """Test where shape differs between groups, or changes with a variable."""

    test: Names = option((), "Groups, a number or an interaction. Repeat it to test each.", "TERM", many=True)
    reference: object = option(None, "The group that is subtracted. Default: controls, or else the first.", "LEVEL")
    correction: Correction = option("max", "tfce favours broad effects, and max focal ones.", choices=Correction)
    tree: PathName | None = option(None, "Allow for this phylogeny, in Newick format.", "FILE", reads=Path)


@options
class AsymmetryOptions(Resampled, Seeded, Selected, Written, OfStudy):
    """Measure how the two sides differ, in the cohort and in each individual."""

    side: str | None = option(None, "Which side each row is, if the sides are separate rows.", "COLUMN")
    within: str | None = option(
        None, "Rows with one value in it are of one individual. Default: the study's person.", "COLUMN|none"
    )
    reference: object = option(None, "The side that is subtracted. Default: the first.", "LEVEL")


@options
class CovaryOptions(Resampled, QuestionOptions):
    """Find how shape goes with some columns, with another object, or between its modules."""

    against: Names = option(
        (), "A column, or an object of the study. Repeat it for several.", "COLUMN|OBJECT", many=True
    )
    modules: Any = option(
        None,
        "A table with the columns landmark and module, a painted file, or a stored region. Repeat it for more regions.",
        "FILE|REGION",
        reads=Path,
        many=True,
    )
    subject: str | None = option(
        None, "On whom the modules are painted. Default: as the file is named, or the mean.", "ID", flags=("--from",)
    )
    tree: PathName | None = option(None, "Allow for this phylogeny, in Newick format.", "FILE", reads=Path)


@options
class MorphospaceOptions(Seeded, Selected, Written, OfStudy):
    """Draw the space of shapes, with groups, clusters or a tree in it."""

    groups: Names = option((), "Find the canonical variates of its groups. Repeat it to cross.", "COLUMN", many=True)
    modes: int | None = option(
        None, "The most modes that groups and clusters use. Default: as many as the subjects bear.", "N", least=1
    )
    clusters: int | str | None = option(None, "Find groups without labels. auto may find one.", "N|auto", reads=str)
    tree: PathName | None = option(None, "Estimate the ancestors in this Newick phylogeny.", "FILE", reads=Path)
    within: str | None = option(
        None, "Rows with one value in it are of one individual. Default: the study's person.", "COLUMN|none"
    )


@options
class ClassifyOptions(Including, Parallel, Scaled, QuestionOptions):
    """Predict a column from shape, with cross-validation."""

    target: str = option(MISSING, "The classes, or a number.", "COLUMN")
    new: Any = option(None, "Subjects to predict that are not in the study.", "INPUT", reads=Path, many=True)


@options
class NewSubjectOptions(Distributed, Scaled, Labelled, Tabled, Written, OfStudy):
    mirror: str | None = option(
        None, "Which are of the other hand. Default: as in the study.", "auto|never|COLUMN=VALUE"
    )


@options
class FitOptions(Including, Adjusted, Strict, Located, OfInputs, NewSubjectOptions):
    """Fit new subjects to a study, and say how typical each is."""

    pose: PoseRule | None = option(
        None, "keep: they lie alike. free: they do not. Default: as in the study.", choices=PoseRule
    )
    partial: bool = option(False, "The inputs are fragments, landmarks or clouds of points; complete them.")
    landmarks: TableLike = option(
        None, "Where named landmarks lie on some of the study's subjects.", "FILE|DIR", reads=Path
    )
    site: str | None = option(None, "Where each subject was scanned. A new site widens the norm.", "COLUMN")
    controls: Conditions = option(
        (), "Which new subjects are healthy, to learn their site from, such as group=control.", "CONDITION", many=True
    )


@options
class UpdateOptions(Valued, Including, Strict, Located, NewSubjectOptions):
    """Add to a study, or correct it. Its points keep their numbering.

    INPUT is more subjects, a folder that fit wrote, or the new place of inputs that have moved. DIR may be the study.
    """

    inputs: Any = option(
        None,
        "More subjects, a result of fit, or the new place of the study's own.",
        "[INPUT...]",
        reads=Path,
        many=True,
        positional=True,
    )
    exclude: Names = option((), "Leave this subject out.", "ID", many=True)
    corrections: Any = option(None, "What the review in the study's report saved.", "FILE", reads=Path)
    annotate: Any = option(
        None, "Landmarks, regions or values to store, as transfer takes them.", "FILE|DIR", reads=Path
    )
    subject: Names | None = option(
        None,
        "Whose markings those are; repeat for several. Default: all that a table or folder names.",
        "ID|mean",
        flags=("--from",),
        many=True,
    )
    measures: Any = option(None, "Lengths and angles to take of every shape, declared in TOML.", "FILE", reads=Path)


@options
class SegmentOptions(Including, NewSubjectOptions):
    """Find a study's objects in new images."""

    images: Any = option(
        MISSING, "A folder, files, arrays or volumes.", "IMAGE...", reads=Path, many=True, positional=True
    )
    probabilities: bool = option(False, "The images are another tool's soft or rough masks.")
    near: Sequence[float] | None = option(
        None, "The object's centre, if it is framed otherwise.", "X,Y[,Z]", reads="numbers"
    )


@options
class TransferOptions(WithImages, Written, OfStudy):
    """Carry landmarks, regions or values from some subjects to all, or sample each one's image at its points."""

    markings: Any = option(
        None,
        "A file, a folder with a file for each subject, a table, or a dictionary from name to place.",
        "[FILE|DIR]",
        reads=Path,
        positional=True,
    )
    subject: Names | None = option(
        None,
        "Whose markings to use; repeat for several. Default: all that a table or folder names.",
        "ID|mean",
        flags=("--from",),
        many=True,
    )


@options
class ExportOptions(Adjusted, OfStudy):
    """Write a study for another program."""

    to: ExportFormat = option(
        MISSING,
        "model holds no subject, and is for sharing. gifti is for nilearn, "
        "statismo is for Scalismo, tps for geomorph, markups for 3D Slicer, m3d for Pablo and srep for SlicerSALT.",
        choices=ExportFormat,
    )
    output: PathName = option(
        MISSING, "A new folder, or an earlier export to replace.", "DIR", reads=Path, flags=("-o", "--output")
    )
    site: str | None = option(None, "Where each subject was scanned, for the norm that a model stores.", "COLUMN")


@options
class PlotOptions:
    """Write the figures of a study or of any other result, at print quality."""

    folder: Any = option(MISSING, "A result, or its folder.", "FOLDER", reads=Path, positional=True)
    output: PathName = option(
        MISSING,
        "A new folder, or earlier figures to replace.",
        "DIR",
        reads=Path,
        flags=("-o", "--output"),
        positional=True,
    )
    format: FigureFormat = option("pdf", "Surfaces are pictures at 300 dots an inch in each.", choices=FigureFormat)
    wireframe: TableLike = option(None, "Landmarks to link, under the columns from and to.", "FILE", reads=Path)
