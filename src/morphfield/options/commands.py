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
        "morphfield-demo", "The folder to write.", "DIR", reads=Path, flags=("-o", "--output"), positional=True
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
    scores: Any = option(
        None,
        "The leading scores in standard deviations, or a table with a row for each shape.",
        "2,0,-1|FILE",
        reads="scores",
    )
    at: Conditions = option(
        (), "Make the shape that has these measures, or is expected with these covariates.", "COLUMN=VALUE", many=True
    )
    table: TableLike = option(
        None,
        "Covariates for --at, joined on the id. With no --at, each row gives the values for one shape.",
        "FILE",
        reads=Path,
    )
    template: PathName | None = option(
        None, "Your own mesh of one subject, to deform into each sample.", "MESH", reads=Path
    )
    subject: str | None = option(
        None, "The subject that the template is of. Default: the one that it lies on.", "ID|mean", flags=("--from",)
    )
    frame: Frame = option(
        "template", "Whether deformed meshes lie over the template or in the mean pose.", choices=Frame
    )
    format: str | None = option(
        None, "Also write meshes as stl, ply or obj; with a template, as inp, msh, vtu...", "EXT"
    )


@options
class QuestionOptions(Seeded, Adjusted, Selected, Written, OfStudy):
    within: str | None = option(
        None,
        "The column that says which person each row is of. Default: the study's, or one found by its name.",
        "COLUMN|none",
    )
    ignore_resolution: bool = option(
        False, "Do not adjust for voxel size, even if it is associated with the tested column."
    )


@options
class CompareOptions(Resampled, QuestionOptions):
    """Test where shape differs between groups, or changes with a variable."""

    test: Names = option(
        (), "What to test: groups, a number or an interaction. Repeat it for several tests.", "TERM", many=True
    )
    reference: object = option(None, "The group that is subtracted. Default: controls, or else the first.", "LEVEL")
    correction: Correction = option(
        "max",
        "How p is corrected. tfce has more power for a broad, low change, and far less for a focal one.",
        choices=Correction,
    )
    tree: PathName | None = option(None, "Allow for this phylogeny, in Newick or NEXUS format.", "FILE", reads=Path)


@options
class AsymmetryOptions(Resampled, Seeded, Selected, Written, OfStudy):
    """Measure how the two sides differ, in the cohort and in each individual."""

    side: str | None = option(None, "The column that gives each row's side, if the sides are separate rows.", "COLUMN")
    within: str | None = option(
        None,
        "The column that says which individual each row is of. Default: the study's, or one found by its name.",
        "COLUMN|none",
    )
    reference: object = option(None, "The side that is subtracted. Default: the first.", "LEVEL")


@options
class CovaryOptions(Resampled, QuestionOptions):
    """Find how shape goes with some columns, with another object, or between its modules."""

    against: Names = option(
        (), "The other block: a column, or an object of the study. Repeat it for several.", "COLUMN|OBJECT", many=True
    )
    modules: Any = option(
        None,
        "A table with the columns landmark and module, a painted file, or a stored region. Repeat it for more regions.",
        "FILE|REGION",
        reads=Path,
        many=True,
    )
    subject: str | None = option(
        None,
        "The subject that the modules are painted on. Default: the one in the file's name, or else the mean.",
        "ID",
        flags=("--from",),
    )
    tree: PathName | None = option(None, "Allow for this phylogeny, in Newick or NEXUS format.", "FILE", reads=Path)


@options
class MorphospaceOptions(Seeded, Selected, Written, OfStudy):
    """Draw the space of shapes, with groups, clusters or a tree in it."""

    groups: Names = option(
        (), "Find the canonical variates of this column's groups. Repeat it to cross columns.", "COLUMN", many=True
    )
    modes: int | None = option(
        None, "The most modes that groups and clusters use. Default: set from the size of the cohort.", "N", least=1
    )
    clusters: int | str | None = option(
        None,
        "Divide the subjects into this many clusters. auto: as many as are distinct, perhaps only one.",
        "N|auto",
        reads=str,
    )
    tree: PathName | None = option(
        None, "Estimate the ancestors in this Newick or NEXUS phylogeny.", "FILE", reads=Path
    )
    within: str | None = option(
        None,
        "The column that says which individual each row is of. Default: the study's, or one found by its name.",
        "COLUMN|none",
    )


@options
class ClassifyOptions(Including, Parallel, Scaled, QuestionOptions):
    """Predict a column from shape, with cross-validation."""

    target: str = option(MISSING, "The column to predict, which holds classes or numbers.", "COLUMN")
    new: Any = option(None, "Subjects to predict that are not in the study.", "INPUT", reads=Path, many=True)


@options
class NewSubjectOptions(Distributed, Scaled, Labelled, Tabled, Written, OfStudy):
    mirror: str | None = option(None, "Which subjects to mirror. Default: as in the study.", "auto|never|COLUMN=VALUE")


@options
class FitOptions(Including, Adjusted, Strict, Located, OfInputs, NewSubjectOptions):
    """Fit new subjects to a study, and say how typical each is."""

    pose: PoseRule | None = option(
        None,
        "keep: the subjects are oriented alike. free: they may lie any way. Default: as in the study.",
        choices=PoseRule,
    )
    partial: bool = option(False, "The inputs are fragments, landmarks or clouds of points; complete them.")
    landmarks: TableLike = option(
        None, "Where named landmarks lie on some of the study's subjects.", "FILE|DIR", reads=Path
    )
    site: str | None = option(
        None, "The column that says where each subject was scanned. A new site widens the norm.", "COLUMN"
    )
    controls: Conditions = option(
        (),
        "Which new subjects are healthy, such as group=control. A site's shift is learned from them.",
        "CONDITION",
        many=True,
    )


@options
class UpdateOptions(Valued, Including, Strict, Located, NewSubjectOptions):
    """Add to a study, or correct it. Its points keep their numbering.

    INPUT is more subjects, a folder that fit wrote, or the new place of inputs that have moved. DIR may be the study.
    """

    inputs: Any = option(
        None,
        "More subjects, a result of fit, or the new place of inputs that have moved.",
        "[INPUT...]",
        reads=Path,
        many=True,
        positional=True,
    )
    exclude: Names = option((), "Leave this subject out.", "ID", many=True)
    person: str | None = option(
        None, "The column that says which individual each row is of. Default: the study's.", "COLUMN|none"
    )
    corrections: Any = option(None, "The file of corrections that the study's report saved.", "FILE", reads=Path)
    annotate: Any = option(
        None, "Landmarks, regions or values to store, as transfer takes them.", "FILE|DIR", reads=Path
    )
    subject: Names | None = option(
        None,
        "The subject that was marked. Repeat it for several. Default: all that the table or folder names.",
        "ID|mean",
        flags=("--from",),
        many=True,
    )
    measures: Any = option(None, "A TOML file of the lengths and angles to measure on every shape.", "FILE", reads=Path)


@options
class SegmentOptions(Including, NewSubjectOptions):
    """Find a study's objects in new images."""

    images: Any = option(
        MISSING,
        "The images to segment: a folder, files, arrays or volumes.",
        "IMAGE...",
        reads=Path,
        many=True,
        positional=True,
    )
    probabilities: bool = option(False, "The images are another tool's masks or probability maps.")
    near: Sequence[float] | None = option(
        None, "The object's centre, if the image is framed differently from the study's.", "X,Y[,Z]", reads="numbers"
    )


@options
class TransferOptions(WithImages, Written, OfStudy):
    """Carry landmarks, regions or values from some subjects to all, or sample each one's image at its points."""

    markings: Any = option(
        None,
        "What to carry: a file, a folder with a file for each subject, a table, or a dictionary from name to place.",
        "[FILE|DIR]",
        reads=Path,
        positional=True,
    )
    subject: Names | None = option(
        None,
        "The subject whose markings are used. Repeat it for several. Default: all that the table or folder names.",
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
    site: str | None = option(
        None, "The column that says where each subject was scanned, for a shared model's norm.", "COLUMN"
    )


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
    format: FigureFormat = option(
        "pdf", "The file format. In every format, surfaces are drawn at 300 dots an inch.", choices=FigureFormat
    )
    wireframe: TableLike = option(
        None, "A table of landmarks to link, with the columns from and to.", "FILE", reads=Path
    )
