"""Reading the TOML file that declares measures. docs/reference/measures.md describes it."""

import tomllib
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from morphfield.errors import InputError
from morphfield.io.text import text_of
from morphfield.models.measures import Measures, Recipe
from morphfield.options.groups import PathName
from morphfield.wording import listed

MOST_BYTES, MOST_RECIPES = 2**20, 1000


class Grammar(NamedTuple):
    """What one kind of recipe takes."""

    fewest: int
    most: int = MOST_RECIPES
    options: tuple[str, ...] = ()


KINDS = {
    "constructs": {
        "mean": Grammar(1),
        "sphere": Grammar(1),
        "line": Grammar(1, options=("towards",)),
        "plane": Grammar(1),
    },
    "measures": {
        "distance": Grammar(2, 2),
        "radius": Grammar(1, 1),
        "area": Grammar(1),
        "angle": Grammar(2, 3, ("about", "positive_towards")),
    },
}


def read_measures(given: PathName | Mapping[str, Any], marks: Collection[str]) -> Measures:
    """Returns the recipes in a file or a dictionary, with every name spelled as the study's `marks` spell it."""
    document = _lowered(given if isinstance(given, Mapping) else _parsed(Path(given).expanduser()), "the file")
    if strangers := [key for key in document if key not in KINDS]:
        raise InputError(f"'{strangers[0]}' is not a section; put each line under [constructs] or [measures]")
    sections = {section: _table(document.get(section, {}), f"[{section}]") for section in KINDS}
    if sum(map(len, sections.values())) > MOST_RECIPES:
        raise InputError(f"it has over {MOST_RECIPES:,} constructs and measures; keep fewer")
    if repeated := [name for name in sections["constructs"] if name in marks]:
        raise InputError(f"construct '{repeated[0]}' has the name of a landmark or region; rename it")
    known = [*sections["constructs"], *marks]
    return Measures(
        *(
            {name: _recipe(f"{section[:-1]} '{name}'", line, KINDS[section], known) for name, line in lines.items()}
            for section, lines in sections.items()
        )
    )


def _parsed(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError("there is no such file; check its path")
    try:
        return tomllib.loads(text_of(path, MOST_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"it is not TOML ({error}); write each line as in docs/reference/measures.md") from None


def _table(value: Any, title: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f'{title} must be a table, as in length = {{ distance = ["top", "bottom"] }}')
    entries = {str(key).strip(): entry for key, entry in value.items()}
    if "" in entries or len({key.casefold() for key in entries}) < len(value):
        raise InputError(f"{title} has a name that is empty or stands twice; give each its own")
    return entries


def _lowered(value: Any, title: str) -> dict[str, Any]:
    return {key.casefold(): entry for key, entry in _table(value, title).items()}


def _recipe(title: str, line: Any, kinds: Mapping[str, Grammar], known: list[str]) -> Recipe:
    entries = _lowered(line, title)
    if len(found := [key for key in entries if key in kinds]) != 1:
        raise InputError(f"{title} has {listed(list(entries)) or 'no key'}; give exactly one of {listed(list(kinds))}")
    kind, grammar = found[0], kinds[found[0]]
    parts = entries.pop(kind)
    parts = parts if isinstance(parts, list | tuple) else [parts]
    if not grammar.fewest <= len(parts) <= grammar.most:
        wanted = f"at least {grammar.fewest}" if len(parts) < grammar.fewest else f"at most {grammar.most}"
        raise InputError(f"{title}: '{kind}' takes {wanted} of the names, and has {len(parts)}; correct it")
    if strangers := [key for key in entries if key not in grammar.options]:
        raise InputError(f"{title}: '{kind}' takes no '{strangers[0]}'; use {listed(grammar.options) or 'it alone'}")
    options = {key: _name(title, name, known) for key, name in entries.items()}
    return Recipe(kind, tuple(_name(title, part, known) for part in parts), options)


def _name(title: str, typed: Any, known: list[str]) -> str:
    """Returns the landmark, region or construct of this name, in any letter case. Landmarks may go by numbers."""
    name = str(typed).strip()
    if name in known:
        return name
    spellings = {other.casefold(): other for other in reversed(known)}
    if name.casefold() in spellings:
        return spellings[name.casefold()]
    close = [spellings[key] for key in get_close_matches(name.casefold(), spellings, 3)]
    remedy = f"did you mean {listed(close)}?" if close else f"it has {listed(known, 30)}"
    raise InputError(
        f"{title} names '{name}', and the study has no such landmark, region or construct; "
        + (remedy if known else "store some with `annotate`")
    )
