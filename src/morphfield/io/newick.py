"""Phylogenies in Newick or NEXUS files."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np

from morphfield.analysis.phylogeny import Phylogeny
from morphfield.errors import InputError
from morphfield.io.text import text_of
from morphfield.wording import counted, listed

MOST_TIPS, MOST_LEVELS = 40_000, 5000


def read_tree(path: Path) -> Phylogeny:
    try:
        return _parse_tree(text_of(path))
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}); check the path") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse_tree(text: str) -> Phylogeny:
    """Returns the one tree in a Newick or NEXUS text, with its nodes numbered in postorder."""
    import dendropy
    from dendropy.utility.error import DataParseError

    if text.count(",") > 5 * MOST_TIPS:
        raise InputError(f"it is too large: the limit is one tree of {MOST_TIPS:,} tips; prune it")
    schema = "nexus" if text.lstrip().upper().startswith("#NEXUS") else "newick"
    limit = sys.getrecursionlimit()
    # The parser calls itself at each level, and a ladder has as many levels as tips.
    sys.setrecursionlimit(limit + 2 * MOST_LEVELS)
    try:
        trees = dendropy.TreeList.get(
            data=text, schema=schema, preserve_underscores=True, terminating_semicolon_required=False
        )
    except (DataParseError, RecursionError, ValueError) as error:
        cause = str(getattr(error, "message", error))[:200]
        raise InputError(f"it is not a Newick tree ({cause}); export it again") from None
    finally:
        sys.setrecursionlimit(limit)
    if len(trees) != 1:
        raise InputError(f"it holds {len(trees)} trees; give a file with one")
    nodes = list(trees[0].postorder_node_iter())
    tips = {k: node.taxon.label if node.taxon else "" for k, node in enumerate(nodes) if node.is_leaf()}
    if not 3 <= len(tips) <= MOST_TIPS:
        raise InputError(f"it has {counted(len(tips), 'tip')}; give a tree with from 3 to {MOST_TIPS:,}")
    if without_length := [
        tips.get(k) or "an inner node"
        for k, node in enumerate(nodes[:-1])
        if node.edge.length is None or not 0 <= node.edge.length < np.inf
    ]:
        raise InputError(
            f"it has no branch length, or a negative one, for {listed(list(dict.fromkeys(without_length)), 20)}; "
            "give a tree with lengths"
        )
    number = {id(node): k for k, node in enumerate(nodes)}
    return Phylogeny(
        np.array([number[id(node.parent_node)] for node in nodes[:-1]]),
        np.array([node.edge.length for node in nodes[:-1]]),
        tips,
    )
