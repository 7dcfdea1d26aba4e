"""The commands. Each option is the argument of the same name of the function in `morphfield`."""

from __future__ import annotations

import atexit
import gc
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click import Choice, option

import morphfield
from morphfield.cli.console import printable, running, say
from morphfield.cli.head_start import head_start

if TYPE_CHECKING:
    from morphfield.study.study import Study

Command = TypeVar("Command", bound=Callable[..., None])
PATH = click.Path(path_type=Path)
seed_option = option("--seed", type=int, default=0, metavar="N", help="Seed for whatever is random.")
jobs_option = option("--jobs", type=int, metavar="N", help="Processes. Default: one a core, up to 8, for long work.")
scheduler_option = option("--scheduler", metavar="ADDRESS", help="Do the work on this dask cluster.")
strict_option = option("--strict", is_flag=True, help="Stop if any subject or image cannot be used.")
scale_option = option("--scale", metavar="COLUMN|NUMBER", help="The length of a pixel in mm, where files do not say.")
within_option = option("--within", metavar="COLUMN", help="Rows with one value in it are not independent.")
categorical_option = option("--categorical", multiple=True, metavar="COLUMN", help="Its numbers are codes.")
pose_option = option(
    "--pose", type=Choice(["auto", "keep", "free"]), default="auto", help="keep: they lie alike. free: they do not."
)
match_option = option("--match", metavar="GLOB", help="Which files in a tree, such as '*/mri/aseg.mgz'.")
study_argument = click.argument("study", type=PATH)
inputs_argument = click.argument(
    "inputs", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False), metavar="INPUT..."
)


def output_option(what: str, metavar: str = "DIR") -> Callable[[Command], Command]:
    return option(
        "--output", "-o", type=PATH, required=True, metavar=metavar, help=f"A new folder, or {what} to replace."
    )


def table_options(command: Command) -> Command:
    command = option("--id-column", metavar="NAME", help="The table's column of ids.")(command)
    return option("--table", type=PATH, metavar="FILE", help="Covariates, joined on the id.")(command)


def subset_options(command: Command) -> Command:
    command = option("--exclude", multiple=True, metavar="ID", help="Leave this subject out.")(command)
    return option("--where", multiple=True, metavar="COLUMN=VALUE", help="Only these subjects.")(command)


def _numbers(_context: click.Context, _option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"'{text}'; use numbers with commas between, such as 2,0.5,1") from None


def _scores(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | Path | None:
    is_file = text and (Path(text).is_file() or Path(text).suffix[1:].isalpha())
    return Path(text) if text and is_file else _numbers(context, option, text)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(morphfield.__version__, message="morphfield %(version)s")
def app() -> None:
    """Statistical shape models from outlines, masks and meshes. Start with: morphfield demo"""


@app.command()
@option(
    "--output", "-o", type=PATH, default="morphfield-demo", show_default=True, metavar="DIR", help="Where to write."
)
def demo(output: Path) -> None:
    """Build a study of a generated cohort, with no download."""
    with running() as progress:
        study = morphfield.demo(output, progress=progress)
    _announce(study, output / "study")


def input_options(command: Command) -> Command:
    """What `check` and `build` share."""
    options = (
        inputs_argument,
        match_option,
        table_options,
        subset_options,
        scale_option,
        option("--label", multiple=True, metavar="[NAME=]N[,N]", help="The object; repeat for several. Default: all."),
        option("--pair", multiple=True, metavar="NAME=N,N", help="Left and right labels: two rows a subject."),
        option("--piece", type=Choice(["left", "right", "largest"]), help="Which one, of several large pieces."),
        option("--open", is_flag=True, help="Outlines are open curves, and surfaces keep even small openings."),
        option("--images", type=PATH, metavar="DIR|GLOB", help="Grey-level images, named like the subjects."),
        option("--landmarks", type=PATH, metavar="FILE", help="Points to pin: id, landmark, x, y[, z]."),
        option(
            "--method",
            type=Choice(["mdl", "equal", "given"]),
            default="mdl",
            help="equal: arc length in 2D, plain registration in 3D. given: the points already correspond.",
        ),
    )
    for each in reversed(options):
        command = each(command)
    return command


@app.command()
@input_options
@jobs_option
def check(inputs: tuple[Path, ...], **options: Any) -> None:
    """Show what would be read, repaired or left out, and why."""
    with running() as progress, head_start(inputs, options):
        table = morphfield.check(inputs, progress=progress, **options)
    measure, width = "area" if "area" in table else "volume", min(max(map(len, table.index)), 40)
    for id_, row in table.iterrows():
        size = f"{measure} {row[measure]:.6g}" if row[measure] == row[measure] else ""
        click.echo(printable(f"{id_:<{width}}  {row.status:<8}  {size:<18}  {row.note}".rstrip()))
    counts, units = table.status.value_counts(), ", ".join(table.unit.dropna().unique())
    say(", ".join(f"{count} {status}" for status, count in counts.items()) + f"; the unit is {units}.")


@app.command()
@input_options
@output_option("a study", "STUDY")
@option("--appearance", is_flag=True, help="Also learn from the images what segment needs.")
@option("--points", type=int, metavar="N", help="Points on each subject. Default: 128 in 2D, 1024 in 3D.")
@pose_option
@option("--mirror", default="auto", metavar="auto|never|COLUMN=VALUE", help="Which subjects to mirror.")
@option("--keep-size", is_flag=True, help="Model size and shape together.")
@option("--curvature", default=1.0, metavar="W", help="Weight of the curvature cost. Default: 1.")
@option("--invariants", type=float, metavar="W", help="Weight of the images' cost. Default: 1.")
@option("--image-scales", callback=_numbers, metavar="4,5,6", help="In the images' units. Default: from the radius.")
@option("--optimiser", type=Choice(["gradient", "nodes"]), default="gradient", help="nodes: the paper's, for outlines.")
@option("--medial", is_flag=True, help="Also fit a medial model (m-rep) to every subject.")
@option("--grid", default="auto", metavar="RxC|auto", help="Its atoms. Default: the fewest that fit well.")
@option("--figures", default="1", metavar="N|auto", help="A main figure, and subfigures for its parts. Default: 1.")
@option(
    "--atom-field",
    type=Choice(["auto", "linear", "exact"]),
    default="auto",
    help="linear and exact are the paper's equations 9 and 8.",
)
@jobs_option
@scheduler_option
@seed_option
@strict_option
def build(inputs: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Build a cohort's shape model and report.

    INPUT is a folder of outlines, masks or meshes, or such files, or a table with the columns id and path.
    """
    with running() as progress, head_start(inputs, options):
        study = morphfield.build(inputs, output=output, progress=progress, **options)
    _announce(study, output)


@app.command()
@study_argument
@output_option("samples")
@option("--count", type=int, metavar="N", help="How many random shapes. Default: 10.")
@option("--scores", callback=_scores, metavar="2,0,-1|FILE", help="In standard deviations; or a table, a shape a row.")
@option("--at", multiple=True, metavar="COLUMN=VALUE", help="The shape expected with these covariates.")
@categorical_option
@option("--template", type=PATH, metavar="MESH", help="Your own mesh of one subject, to deform into each sample.")
@option("--from", "subject", metavar="ID|mean", help="Whose mesh that is. Default: whoever it lies on.")
@option("--format", metavar="EXT", help="Also write meshes as stl, ply or obj; with a template, as inp, msh, vtu...")
@seed_option
def sample(study: Path, output: Path, **options: Any) -> None:
    """Draw shapes from a study's model."""
    with running() as progress:
        shapes = morphfield.sample(study, output=output, progress=progress, **options)
    _finish(f"Drew {len(shapes)} shape{'s' * (len(shapes) > 1)}.", output)


@app.command()
@study_argument
@output_option("a comparison")
@option("--test", required=True, metavar="COLUMN[:COLUMN]", help="Groups, a continuous variable, or an interaction.")
@option("--adjust", multiple=True, metavar="COLUMN", help="A covariate; repeat for several.")
@within_option
@option("--reference", metavar="LEVEL", help="The group that is subtracted. Default: the first in order.")
@categorical_option
@option("--permutations", default=5000, show_default=True, metavar="N", help="The least p is one over this.")
@table_options
@subset_options
@seed_option
def compare(study: Path, output: Path, **options: Any) -> None:
    """Test where shape differs between groups, or changes with a variable."""
    with running() as progress:
        tests = morphfield.compare(study, output=output, progress=progress, **options).tests
    least = tests.groupby("level", sort=False).p_corrected.min()
    _finish("Least corrected p: " + ", ".join(f"{level} {p:.2g}" for level, p in least.items()) + ".", output)


@app.command()
@study_argument
@output_option("a classification")
@option("--target", required=True, metavar="COLUMN", help="The classes.")
@within_option
@option("--new", type=PATH, multiple=True, metavar="INPUT", help="Subjects to predict that are not in the study.")
@scale_option
@categorical_option
@table_options
@subset_options
@jobs_option
@seed_option
def classify(study: Path, output: Path, new: tuple[Path, ...], **options: Any) -> None:
    """Predict a column from shape, with cross-validation."""
    with running() as progress:
        found = morphfield.classify(study, new=new or None, output=output, progress=progress, **options).summary
    size = "" if found["auc_size_only"] is None else f"; size alone gives {found['auc_size_only']:.3f}"
    low, high = found["auc_interval"]
    _finish(f"The AUC is {found['auc']:.3f} ({low:.2f} to {high:.2f}){size}.", output)


@app.command()
@study_argument
@inputs_argument
@output_option("a fit")
@match_option
@option("--partial", is_flag=True, help="The inputs are fragments; complete them.")
@table_options
@scale_option
@option("--label", multiple=True, metavar="[NAME=]N[,N]", help="If they differ from the study's.")
@option("--images", type=PATH, metavar="DIR", help="Grey-level images, if the study had them.")
@pose_option
@option("--mirror", metavar="auto|never|COLUMN=VALUE", help="Which subjects to mirror.")
@jobs_option
@scheduler_option
@strict_option
def fit(study: Path, inputs: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Fit new subjects to a study, and say how typical each is."""
    with running() as progress, head_start(inputs, options):
        counts = morphfield.fit(study, inputs, output=output, progress=progress, **options).summary["subjects"]
    _finish(f"Fitted {counts['used']}, and left out {counts['excluded']}.", output)


@app.command()
@study_argument
@click.argument("images", nargs=-1, required=True, type=PATH, metavar="IMAGE...")
@output_option("a segmentation")
@option("--probabilities", is_flag=True, help="The images are another tool's soft or rough masks.")
@option("--near", callback=_numbers, metavar="X,Y[,Z]", help="The object's centre, if it is framed otherwise.")
@option("--label", multiple=True, metavar="[NAME=]N[,N]", help="In those masks, if they differ from the study's.")
@table_options
@scale_option
@option("--mirror", metavar="auto|never|COLUMN=VALUE", help="In which images the object is of the other hand.")
@jobs_option
@scheduler_option
def segment(study: Path, images: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Find a study's objects in new images."""
    with running() as progress:
        counts = morphfield.segment(study, images, output=output, progress=progress, **options).summary["subjects"]
    _finish(f"Found {counts['ok']}; {counts['failed']} failed, and {counts['excluded']} could not be used.", output)


@app.command()
@study_argument
@click.argument("markings", type=PATH, required=False, metavar="[FILE]")
@output_option("a transfer")
@option("--from", "subject", metavar="ID|mean", help="The subject that FILE was drawn on.")
@option("--images", type=PATH, metavar="DIR|GLOB", help="Sample each subject's own image at its points.")
def transfer(study: Path, markings: Path | None, output: Path, **options: Any) -> None:
    """Carry landmarks, regions or values from one subject to all."""
    with running() as progress:
        found = morphfield.transfer(study, markings, output=output, progress=progress, **options)
    carried = {"landmark": found.summary["landmarks"], "array": found.arrays}
    names = [f"{len(each)} {kind}{'s' * (len(each) > 1)}" for kind, each in carried.items() if each] or [
        "the images' intensities"
    ]
    _finish(f"Carried {' and '.join(names)} to every subject.", output)


@app.command()
@study_argument
@option(
    "--to",
    type=Choice(["csv", "shapeworks", "statismo", "tps", "m3d", "srep"]),
    required=True,
    help="statismo is for Scalismo, tps for geomorph, m3d for Pablo and srep for SlicerSALT.",
)
@output_option("an export")
def export(study: Path, output: Path, **options: Any) -> None:
    """Write a study for another program."""
    with running():
        morphfield.export(study, output=output, **options)
    click.echo(click.format_filename(output))


def _announce(study: Study, folder: Path) -> None:
    counts = study.summary["subjects"]
    changes = f"{counts['repaired']} repaired, {study.summary['mirrored']} mirrored, {counts['excluded']} left out"
    _finish(f"Built a model of {counts['used']} subjects: {changes}.", folder)


def _finish(result: str, folder: Path) -> None:
    say(f"{result} The report is:")
    click.echo(click.format_filename(folder / "report.html"))


def main() -> None:
    # The work is spread over processes, so a pool of BLAS threads would only spin.
    for library in ("OPENBLAS", "OMP", "IGL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    # A scheduler's signal to stop gets the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Imports make many objects and no garbage; searching them all, now and at the end, takes a tenth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    app(prog_name="morphfield")
