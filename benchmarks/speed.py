"""Prints the CPU time and peak memory of whole commands, report included, each on its second run.

python benchmarks/speed.py DATA
"""

from __future__ import annotations

import tempfile
from pathlib import Path

from harness import Usage, against, parser_with_data, print_header, print_row, run_morphfield


def second_run(*arguments: object) -> Usage:
    run_morphfield(*arguments)
    return run_morphfield(*arguments)


def main() -> None:
    data = parser_with_data(__doc__).parse_args().data
    hippocampi = sorted((data / "hippocampus/labels").iterdir())
    print_header("Command", "CPU seconds (limit)", "Peak MB (limit)")
    with tempfile.TemporaryDirectory() as scratch:
        build = ("build", "-o", Path(scratch, "study"))
        for name, arguments, seconds, megabytes in (
            ("--help", ("--help",), "≤ 0.3", None),
            ("50 right lungs", (*build, data / "right-lungs/outlines"), "≤ 6", None),
            ("30 hippocampi", (*build, *hippocampi[:30]), "≤ 30", None),
            (
                "30 hippocampi, --images",
                (*build, *hippocampi[:30], "--images", data / "hippocampus/images"),
                None,
                None,
            ),
            ("130 hippocampi, --jobs 1", (*build, *hippocampi, "--jobs", 1), None, "≤ 1500"),
        ):
            usage = second_run(*arguments)
            print_row(
                name,
                against(usage.cpu_seconds, seconds) if seconds else f"{usage.cpu_seconds:.1f}",
                against(usage.peak_megabytes, megabytes) if megabytes else f"{usage.peak_megabytes:.0f}",
            )


if __name__ == "__main__":
    main()
