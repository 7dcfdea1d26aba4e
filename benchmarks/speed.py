"""Prints the CPU time and peak memory of whole commands, report included, each on its second run.

python benchmarks/speed.py DATA
"""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path

from harness import Usage, against, parser_with_data, print_header, print_row, run_morphfield, second_run


def print_usage(name: str, usage: Usage, seconds: float | None = None, megabytes: int | None = None) -> None:
    print_row(
        name,
        against(round(usage.cpu_seconds, 2), f"≤ {seconds:.3g}") if seconds else f"{usage.cpu_seconds:.1f}",
        against(round(usage.peak_megabytes), f"≤ {megabytes}") if megabytes else f"{usage.peak_megabytes:.0f}",
    )


def main() -> None:
    data = parser_with_data(__doc__).parse_args().data
    hippocampi = sorted((data / "hippocampus/labels").iterdir())
    print_header("Command", "CPU seconds (limit)", "Peak MB (limit)")
    with tempfile.TemporaryDirectory() as scratch:
        build = ("build", "-o", Path(scratch, "study"))
        thirty = (*build, *hippocampi[:30])
        print_usage("--help", second_run("--help"), seconds=0.3)
        print_usage("50 right lungs", second_run(*build, data / "right-lungs/outlines"), seconds=6)
        print_usage("30 hippocampi", plain := second_run(*thirty), seconds=30)
        with_images = second_run(*thirty, "--images", data / "hippocampus/images")
        print_usage("30 hippocampi, --images", with_images, seconds=2 * plain.cpu_seconds)
        for count in (30, 86):
            plain = run_morphfield(*build, *hippocampi[:count])
            medial = run_morphfield(*build, *hippocampi[:count], "--medial", "--grid", "3x8")
            each = replace(medial, cpu_seconds=(medial.cpu_seconds - plain.cpu_seconds) / count)
            print_usage(f"{count} hippocampi, what --medial --grid 3x8 adds for each", each, seconds=0.5)
        print_usage("130 hippocampi, --jobs 1", second_run(*build, *hippocampi, "--jobs", 1), megabytes=1500)


if __name__ == "__main__":
    main()
