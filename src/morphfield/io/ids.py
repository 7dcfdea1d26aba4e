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
    """Ids are compared without letter case or accent encoding, as some file systems do, and with all spaces alike."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def bids_entities(id_: str) -> dict[str, str]:
    return dict(_BIDS_ENTITY.findall(id_))


def _endings(keys: Sequence[str]) -> list[str]:
    """Those that all the keys share, such as _dseg, from the longest to none."""
    shared = os.path.commonprefix([key[::-1] for key in keys if key])[::-1]  # noqa: RUF071 - these are not paths
    return [shared[match.start() :] for match in _SEPARATOR.finditer(shared)] + [""]


def subjects_named(cells: Sequence[str], ids: Sequence[str], own_endings: bool = False) -> list[str | None]:
    """The id that each cell names: with or without an extension, or an ending that all the ids or all the cells share.

    With `own_endings`, the two may each have one, as _dseg and _T1w.
    """
    whole, keys = [id_key(cell) for cell in cells], [id_key(without_extension(cell)) for cell in cells]
    exact, shortened = {id_key(id_): id_ for id_ in ids}, defaultdict(set)
    for ending in _endings(list(exact)):
        for key, id_ in exact.items():
            shortened[key.removesuffix(ending)].add(id_)
    endings, found = _endings(keys), []
    for cell, full, key in zip(cells, whole, keys, strict=True):
        stems = [key.removesuffix(ending) for ending in endings]
        named = shortened[full] or shortened[key] or {exact[stem] for stem in stems if stem in exact}
        named = named or {id_ for stem in stems if own_endings for id_ in shortened[stem]}
        if len(named) > 1 and cell:
            raise InputError(f"'{cell}' could be {listed(sorted(named))}; write the whole id, or rename one of them")
        found.append(min(named) if named and cell else None)
    return found
