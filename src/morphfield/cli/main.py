"""The commands."""

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

import morphfield
from morphfield.cli.console import running, say
from morphfield.errors import InputError

if TYPE_CHECKING:
    from morphfield.study.study import Study

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

Seed = Annotated[int, Option(metavar="N", help="Seed for whatever is random.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"morphfield {morphfield.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Statistical shape models from outlines, masks and meshes. Start with: morphfield demo"""


@app.command()
def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write it.")] = Path(
        "morphfield-demo"
    ),
) -> None:
    """Build a study of a generated cohort, with no download."""
    with running() as progress:
        study = morphfield.demo(output, progress=progress)
    _announce(study, output / "study")


@app.command()
def build(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="A folder, files, or a table of id and path.")],
    output: Annotated[Path, Option("--output", "-o", metavar="STUDY", help="A new folder, or a study to replace.")],
    table: Annotated[Path | None, Option(metavar="FILE", help="Covariates as CSV, joined on the id.")] = None,
    id_column: Annotated[str | None, Option(metavar="NAME", help="The table's column of ids.")] = None,
    images: Annotated[Path | None, Option(metavar="DIR", help="Grey-level images, named like the subjects.")] = None,
    landmarks: Annotated[Path | None, Option(metavar="FILE", help="Points to pin: id, landmark, x, y[, z].")] = None,
    label: Annotated[
        list[str] | None, Option(metavar="[NAME=]N[,N]", help="The object in a label image. Default: all non-zero.")
    ] = None,
    piece: Annotated[
        Literal["left", "right", "largest"] | None, Option(help="Which one, of an object in several large pieces.")
    ] = None,
    points: Annotated[
        int | None, Option(metavar="N", help="Points on each subject. Default: 128 in 2D, 1024 in 3D.")
    ] = None,
    open_: Annotated[bool, Option("--open", help="The outlines are open curves.")] = False,
    pose: Annotated[
        Literal["auto", "keep", "free"],
        Option(help="keep: the subjects already lie alike. free: ignore how they lie."),
    ] = "auto",
    mirror: Annotated[str, Option(metavar="auto|never|COLUMN=VALUE", help="Which subjects to mirror.")] = "auto",
    keep_size: Annotated[bool, Option("--keep-size", help="Model size and shape together.")] = False,
    method: Annotated[
        Literal["mdl", "equal", "given"],
        Option(help="equal: arc length in 2D, plain registration in 3D. given: the points already correspond."),
    ] = "mdl",
    curvature: Annotated[float, Option(metavar="W", help="Weight of the curvature cost; 0 turns it off.")] = 1.0,
    invariants: Annotated[float | None, Option(metavar="W", help="Weight of the images' cost. Default: 1.")] = None,
    image_scales: Annotated[
        str | None, Option(metavar="4,5,6", help="Gaussian scales, in the images' units. Default: from the radius.")
    ] = None,
    optimiser: Annotated[
        Literal["gradient", "nodes"], Option(help="nodes: the MDL paper's slower search, on outlines.")
    ] = "gradient",
    jobs: Annotated[
        int | None, Option(metavar="N", help="Processes. Default: one a core, up to 8, for long work.")
    ] = None,
    seed: Seed = 0,
    strict: Annotated[bool, Option("--strict", help="Stop if any subject cannot be used.")] = False,
) -> None:
    """Build a cohort's shape model and report."""
    with running() as progress:
        if label and len(label) > 1:
            raise InputError("a study has one object; join labels with commas (--label 1,2), or build a study of each")
        study = morphfield.build(
            inputs,
            output=output,
            table=table,
            id_column=id_column,
            label=label[0] if label else None,
            images=images,
            landmarks=landmarks,
            piece=piece,
            open=open_,
            points=points,
            pose=pose,
            mirror=mirror,
            keep_size=keep_size,
            method=method,
            curvature=curvature,
            invariants=invariants,
            image_scales=_numbers("--image-scales", image_scales) or (),
            optimiser=optimiser,
            jobs=jobs,
            seed=seed,
            strict=strict,
            progress=progress,
        )
    _announce(study, output)


@app.command()
def sample(
    study: Annotated[Path, Argument(metavar="STUDY", help="The folder that build wrote.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new folder, or samples to replace.")],
    count: Annotated[int | None, Option(metavar="N", help="How many random shapes. Default: 10.")] = None,
    scores: Annotated[
        str | None, Option(metavar="2,0,-1", help="One shape with these scores, in standard deviations.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Draw shapes from a study's model."""
    with running():
        shapes = morphfield.sample(study, count=count, scores=_numbers("--scores", scores), seed=seed, output=output)
    say(f"Wrote {len(shapes)} shape{'s' * (len(shapes) > 1)} to {output / 'points'}")
    print(output / "report.html")


def _numbers(option: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} is '{text}'; use numbers with commas between, such as 2,0.5,1") from None


def _announce(study: "Study", folder: Path) -> None:
    counts = study.summary["subjects"]
    say(
        f"Built a model of {counts['used']} subjects: {counts['repaired']} repaired, "
        f"{study.summary['mirrored']} mirrored, {counts['excluded']} left out. The report is:"
    )
    print(folder / "report.html")


def main() -> None:
    # The work is spread over processes, so a pool of BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A scheduler's signal to stop gets the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app(prog_name="morphfield")
