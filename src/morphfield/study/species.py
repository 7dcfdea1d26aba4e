"""Matching the tips of a tree with a study's subjects."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from morphfield.analysis.phylogeny import Brownian, Phylogeny
from morphfield.covariates.selection import as_text
from morphfield.errors import InputError
from morphfield.io.ids import id_key
from morphfield.io.newick import read_tree
from morphfield.options.groups import PathName
from morphfield.wording import counted, listed, log

FEWEST_SPECIES, MOST_SPECIES = 3, 5000


@dataclass(frozen=True)
class Species:
    tree: Phylogeny
    tips: pd.Series  # each subject's node
    column: str | None  # that names them, unless the ids do

    @classmethod
    def of(cls, path: PathName, subjects: pd.DataFrame, asked: pd.Index) -> Species:
        """Returns the tree with each subject's tip.

        Tips are the ids, or the values of a column. Those of subjects that are not `asked` about are pruned.
        """
        tree = read_tree(Path(path).expanduser())
        nodes = {_key(name): node for node, name in tree.tips.items()}
        columns = {None: subjects.index.to_series()} | {name: as_text(values) for name, values in subjects.items()}
        keys = {name: values.map(_key, na_action="ignore") for name, values in columns.items()}
        column = max(keys, key=lambda name: len(set(keys[name]) & set(nodes)))
        known = set(keys[column])
        what = f"'{column}'" if column else "the ids"
        strangers = [name or "a tip with no name" for name in tree.tips.values() if _key(name) not in known]
        tips = keys[column][asked].map(nodes)
        names = columns[column][asked]
        if unnamed := list(names.index[names.isna()]):
            raise InputError(
                f"the tips of {path} are matched by {what}, which is empty for {listed(unnamed, 20)}; fill it in, or "
                "leave those subjects out with `exclude`"
            )
        if lacking := list(names[tips.isna()].unique()):
            spare = f", and no subject matches {listed(strangers, 20)} by {what}" if strangers else ""
            raise InputError(
                f"{path} has no tip for {listed(lacking, 20)}{spare}; rename or add tips, or leave those subjects out "
                "with `exclude`"
            )
        if strangers:
            log.warning(
                "%s: pruned %s that no subject has: %s", path, counted(len(strangers), "tip"), listed(strangers)
            )
        return cls(tree, tips.astype(int), column)

    def brownian(self, ids: pd.Index) -> Brownian:
        """Returns Brownian motion on the tree, with the species in the order in which these subjects bring them up."""
        tips = self.tips[ids].unique().tolist()
        check_enough_species(len(tips))
        if len(tips) > MOST_SPECIES:
            raise InputError(f"there are {len(tips):,} species and the limit is {MOST_SPECIES:,}; select fewer")
        return self.tree.among(tips)


def check_enough_species(count: int) -> None:
    if count < FEWEST_SPECIES:
        raise InputError(
            f"the subjects are of {count} species, and a tree needs {FEWEST_SPECIES}; add species, or leave out `tree`"
        )


def _key(name: str) -> str:
    """Returns the key that a name is matched by. Newick writes a space as an underscore."""
    return id_key(name.replace("_", " "))
