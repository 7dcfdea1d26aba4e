"""Matching what a table or a file calls a subject with the subject's id."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from morphfield.errors import InputError
from morphfield.io.formats import without_extension
from morphfield.wording import listed

_SEPARATOR = re.compile(r"[_\-. ]")
_BIDS_ENTITY = re.compile(r"(?:^|_)(sub|ses|run|hemi)-([a-zA-Z0-9]+)(?=_|$)")


def id_key(text: str) -> str:
    """Returns the form in which ids are compared.

    It has no letter case or accent encoding, as on some file systems, and all spaces are alike.
    """
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def bids_entities(id_: str) -> dict[str, str]:
    """Returns the BIDS entities sub, ses, run and hemi that an id holds, by name."""
    return dict(_BIDS_ENTITY.findall(id_))


def _endings(keys: Sequence[str]) -> list[str]:
    """Returns the endings that all the keys share, such as _dseg, from the longest to the empty one."""
    shared = os.path.commonprefix([key[::-1] for key in keys if key])[::-1]  # noqa: RUF071 - these are not paths
    return [shared[match.start() :] for match in _SEPARATOR.finditer(shared)] + [""]


def subjects_named(cells: Sequence[str], ids: Sequence[str], own_endings: bool = False) -> list[str | None]:
    """Returns the id that each cell names, or None where it names none.

    A name counts with or without an extension, or an ending that all the ids or all the cells share. With
    `own_endings`, the two may each have one, as _dseg and _T1w.
    """
    full_keys, keys = [id_key(cell) for cell in cells], [id_key(without_extension(cell)) for cell in cells]
    exact = {id_key(id_): id_ for id_ in ids}
    shortened = defaultdict(set)
    for ending in _endings(list(exact)):
        for key, id_ in exact.items():
            shortened[key.removesuffix(ending)].add(id_)
    endings = _endings(keys)
    matched_ids = []
    for cell, full_key, key in zip(cells, full_keys, keys, strict=True):
        stems = [key.removesuffix(ending) for ending in endings]
        candidates = shortened[full_key] or shortened[key] or {exact[stem] for stem in stems if stem in exact}
        if not candidates and own_endings:
            candidates = {id_ for stem in stems for id_ in shortened[stem]}
        if len(candidates) > 1 and cell:
            raise InputError(
                f"'{cell}' could be {listed(sorted(candidates))}; write the whole id, or rename one of them"
            )
        matched_ids.append(min(candidates) if candidates and cell else None)
    return matched_ids
