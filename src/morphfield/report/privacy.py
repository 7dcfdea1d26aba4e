"""What no report may hold: folders, and columns that say who someone is. Reports get passed around."""

import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import pandas as pd
from markupsafe import Markup

from morphfield.covariates.dates import LIKE_A_DATE

# A path starts at a root, or is a relative one that ends in a file's extension. A folder's name may hold spaces.
_EXTENSION = r"\.[A-Za-z]\w{0,7}(?![\w/\\])"
_FOLDERS = rf"(?:(?:(?!{_EXTENSION}|; )[^/\\\n\"]){{0,100}}(?<!\s)[/\\])"
_FROM_A_ROOT = re.compile(rf"(?<![^\s'\"(=`\[])(?:~|\.\.?|[A-Za-z]:|file:)?[/\\]+(?=\S){_FOLDERS}+")
_RELATIVE = re.compile(rf"(?<![^\s'\"(=`\[])[^\s'\"(=`\[/\\]+[/\\]{_FOLDERS}*(?=[^\s/\\]*{_EXTENSION})")
# The review writes ids into corrections.json, so they have to stay as they are.
_VERBATIM = {"id", "ids", "base64"}

_PERSONAL_WORDS = re.compile(
    r"\b((first|last|given|family|full|sur|fore|nick|maiden|patient|subject|vor|nach)?names?|nom|prenom|nombre|"
    r"apellidos?|naam|initials|mrn|ssn|nhs|nhi|chi|bsn|cpr|pid|uid|accession|record|chart|passport|insurance|"
    r"(patient|subject|person|participant|hospital|case|pat)? ?(id|identifier)|"
    r"(patient|subject|person|participant|hospital|case|pat) ?(no|nr|num|number)|"
    r"dob|yob|born|birth ?(date|day|year)|(date|day|year) ?(of)? ?birth|birth$|geburts(datum|tag|jahr)|naissance|"
    r"nacimiento|address|street|post ?code|zip|e ?mail|phone|telephone)\b"
)
_INDIVIDUAL = re.compile(r"patient|subject|sub|person|participant|individual|donor|owner")
_GROUP_WORDS = re.compile(
    r"\b(group|site|cent(re|er)|scanner|cohort|class|species|genus|taxon|strain|breed|genotype|population|diagnosis|"
    r"treatment|condition|arm|batch|variety)\b"
)
_ANSWERS = {"0", "1", "y", "n", "yes", "no", "true", "false", "patient", "control"}
# These are a long number, an email address, a path, and a name as DICOM writes it.
_PERSONAL_VALUE = re.compile(r"\d{5}|\d{3}[ -]\d{2,3}[ -]\d{3}|\S@\S|^[/\\~]|[/\\].*[/\\]|[/\\].*\.[A-Za-z]|\w\^\w")
_FULL_NAME = re.compile(r"[^\W\d_][^\W\d]*[.']?(?:[,\s_'-]+[^\W\d_]+\.?){1,3}")
_CODE = re.compile(r"[A-Za-z]{0,10}[ _-]?\d{1,3}")
MOST_LEVELS = 40
FEW_LEVELS = 5
LEAST_RECORD_NUMBER = 1000


class Scrubber:
    """Takes the folders out of text, and leaves the files' names."""

    def __init__(self, files: Iterable[str] = ()) -> None:
        """Learns the folders of these files, since no pattern can tell where a relative path with spaces starts."""
        paths = {path for file in files for path in file.split("; ")}
        self.folders = sorted({found[0] for path in paths if (found := re.match(r".+[/\\]", path))}, key=len)[::-1]

    def __call__(self, value: Any) -> Any:
        """Returns the value with no folder in any text that it holds. Markup is the program's own, and stays."""
        if isinstance(value, PurePath):
            return value.name
        if isinstance(value, dict):
            return {key: entry if key in _VERBATIM else self(entry) for key, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self(entry) for entry in value]
        if not isinstance(value, str) or isinstance(value, Markup) or not ("/" in value or "\\" in value):
            return value
        for folder in self.folders:
            if folder in value:
                value = re.sub(rf"(?<![^\s'\"(=`\[]){re.escape(folder)}([^\s/\\]+[/\\])*", "", value)
        return _RELATIVE.sub("", _FROM_A_ROOT.sub("", value))


def columns_to_draw(table: pd.DataFrame, person: str | None) -> list[str]:
    """Returns the names of the columns that can colour a figure and identify nobody.

    `person` is the column that says which rows are of one individual, if there is one.
    """
    return [str(name) for name, values in table.items() if name != person and _can_be_drawn(str(name), values.dropna())]


def _can_be_drawn(name: str, values: pd.Series) -> bool:
    if values.empty or values.dtype.kind == "M":
        return False
    words = " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()
    is_of_groups = bool(_GROUP_WORDS.search(words))
    is_numeric = values.dtype.kind in "fiu"
    levels = [f"{value:g}" if is_numeric else str(value).strip() for value in values.unique()]
    if {level.casefold() for level in levels} <= _ANSWERS:
        return True
    if _INDIVIDUAL.fullmatch(words) or (_PERSONAL_WORDS.search(words) and not is_of_groups):
        return False
    is_nearly_unique = len(levels) > len(values) / 2 or len(levels) > max(FEW_LEVELS, len(values) / 4)
    if is_numeric:
        # Record numbers, years of birth and a spreadsheet's dates are all large whole numbers.
        is_large = (values % 1 == 0).all() and values.median() >= LEAST_RECORD_NUMBER
        return not (is_large and (is_nearly_unique or len(levels) > FEW_LEVELS or not is_of_groups))
    if len(levels) > MOST_LEVELS or any(LIKE_A_DATE.match(level) or _PERSONAL_VALUE.search(level) for level in levels):
        return False
    full_names = sum(bool(_FULL_NAME.fullmatch(level)) and (level.istitle() or level.isupper()) for level in levels)
    if is_of_groups:
        return len(levels) < len(values)
    return not is_nearly_unique and full_names <= len(levels) / 2


def individuals_shown(labels: Iterable[Any], ids: Iterable[str]) -> list[str]:
    """Returns what to call individuals.

    Their labels stay if all are short codes such as p07, or parts of the subjects' `ids`. Otherwise they are numbered.
    """
    texts, known = [str(label) for label in labels], "\n".join(ids)
    are_harmless = all(_CODE.fullmatch(text) or text in known for text in texts)
    return texts if are_harmless else [f"no. {number + 1}" for number in range(len(texts))]
