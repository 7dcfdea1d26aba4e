"""The commands. Each calls the function of the same name in `morphfield`, and says what came of it."""

import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import click

import morphfield
from morphfield.cli.console import printable, running, say
from morphfield.cli.parameters import parameters
from morphfield.options.commands import (
    AsymmetryOptions,
    BuildOptions,
    CheckOptions,
    ClassifyOptions,
    CompareOptions,
    CovaryOptions,
    DemoOptions,
    ExportOptions,
    FitOptions,
    MorphospaceOptions,
    PlotOptions,
    SampleOptions,
    SegmentOptions,
    TransferOptions,
    UpdateOptions,
)
from morphfield.options.groups import Watched
from morphfield.wording import counted
from morphfield.work import collect_garbage_rarely

Announcement: TypeAlias = Callable[[Any, Path], None]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(morphfield.__version__, message="morphfield %(version)s")
def app() -> None:
    """Statistical shape models from outlines, masks and meshes. Start with: morphfield demo"""


def command(group: type) -> Callable[[Announcement], Announcement]:
    """Adds the command that is named as the function, which is handed the result and the output folder."""

    def add(announce: Announcement) -> Announcement:
        def run(**arguments: Any) -> None:
            options = (option for other in app.commands.values() for option in other.params)
            flags = {option.name or "": option.opts[0] for option in options if isinstance(option, click.Option)}
            with running(flags) as progress:
                watched = {"progress": progress} if issubclass(group, Watched) else {}
                function = getattr(morphfield, announce.__name__)
                result = getattr(function, "save", function)(**arguments, **watched)
            announce(result, arguments.get("output", Path()))

        app.add_command(click.Command(announce.__name__, None, run, list(parameters(group)), group.__doc__))
        return announce

    return add


def _finish(result: str, folder: Path, caveat: str = "") -> None:
    """Prints the result and any caveat to standard error, and the report's path to standard output."""
    say(" ".join(filter(None, [result, caveat, "The report is:"])))
    click.echo(click.format_filename(folder / "report.html"))


@command(DemoOptions)
def demo(study: Any, folder: Path) -> None:
    build(study, folder / "study")


@command(CheckOptions)
def check(table: Any, _: Path) -> None:
    from morphfield.grooming.instances import ROUTINE

    measure = "area" if "area" in table else "volume"
    width = min(max(map(len, table.index)), 40)
    # Instances are many, so only those with something unusual to say are listed.
    is_routine = table.note.isin(["", *ROUTINE]) & ("instance" in table)
    for id_, row in table[~is_routine].iterrows():
        size = f"{measure} {row[measure]:.6g}" if row[measure] == row[measure] else ""  # NaN differs from itself
        click.echo(printable(f"{id_:<{width}}  {row.status:<8}  {size:<18}  {row.note}".rstrip()))
    for cause in ROUTINE:
        if count := int((table.note == cause).sum()):
            click.echo(f"{counted(count, 'instance')} would be left out as {ROUTINE[cause].replace('_', ' ')}")
    counts, units = table.status.value_counts(), ", ".join(table.unit.dropna().unique())
    say(", ".join(f"{count} {status}" for status, count in counts.items()) + f"; the unit is {units}.")


@command(BuildOptions)
def build(study: Any, folder: Path) -> None:
    counts = study.counts
    changes = f"{counts['repaired']} repaired, {study.mirrored.sum()} mirrored, {counts['excluded']} left out"
    if outliers := study.verdicts["outliers"]:
        changes += f", {counted(len(outliers), 'outlier')}"
    _finish(f"Built a model of {counts['used']} subjects: {changes}.", folder)


@command(UpdateOptions)
def update(study: Any, folder: Path) -> None:
    done = " ".join(study.provenance.updates[-1]["done"])
    _finish(f"{done} The model has {counted(len(study.ids), 'subject')}.", folder)


@command(SampleOptions)
def sample(shapes: Any, folder: Path) -> None:
    _finish(f"Drew {counted(len(shapes), 'shape')}.", folder)


@command(CompareOptions)
def compare(result: Any, folder: Path) -> None:
    _finish(result.summary["finding"], folder, result.summary.get("headline", ""))


@command(AsymmetryOptions)
def asymmetry(result: Any, folder: Path) -> None:
    compare(result, folder)


@command(CovaryOptions)
def covary(result: Any, folder: Path) -> None:
    compare(result, folder)


@command(MorphospaceOptions)
def morphospace(result: Any, folder: Path) -> None:
    compare(result, folder)


@command(ClassifyOptions)
def classify(result: Any, folder: Path) -> None:
    compare(result, folder)


@command(FitOptions)
def fit(fitted: Any, folder: Path) -> None:
    failed, unread = ((fitted.subjects.status == status).sum() for status in ("failed", "excluded"))
    from morphfield.study.canvas import Canvas
    from morphfield.study.subject_findings import fit_in_words

    counts = f"Fitted {len(fitted.subjects) - failed - unread}; {failed} failed, and {unread} could not be used."
    _finish(counts, folder, fit_in_words(Canvas.of(fitted), fitted))


@command(SegmentOptions)
def segment(result: Any, folder: Path) -> None:
    counts = result.summary["subjects"]
    _finish(f"Found {counts['ok']}; {counts['failed']} failed, and {counts['excluded']} could not be used.", folder)


@command(TransferOptions)
def transfer(result: Any, folder: Path) -> None:
    carried = {"landmark": result.summary["landmarks"], "array": result.arrays}
    names = " and ".join(counted(len(items), kind) for kind, items in carried.items() if items)
    sentences = [f"Carried {names} to every subject."] if names else []
    if len(result.intensities):
        sentences.append(f"Sampled the images of {len(result.intensities)} of {len(result.measurements)} subjects.")
    _finish(" ".join(sentences) or "There was nothing to carry.", folder)


@command(PlotOptions)
def plot(paths: Any, _: Path) -> None:
    for path in paths:
        click.echo(click.format_filename(path))


@command(ExportOptions)
def export(_: None, folder: Path) -> None:
    click.echo(click.format_filename(folder))


def main() -> None:
    # The work is spread over processes, so a pool of BLAS threads would only spin.
    for library in ("OPENBLAS", "OMP", "IGL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    # A scheduler's signal to stop gets the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    collect_garbage_rarely()
    app(prog_name="morphfield")
