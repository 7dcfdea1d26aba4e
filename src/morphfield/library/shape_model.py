"""Shape scores as a scikit-learn transformer, so that cross-validation learns the correspondence inside each fold."""

from collections.abc import Mapping
from dataclasses import field, fields
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import InputTags
from sklearn.utils.validation import check_is_fitted

from morphfield.building.build import build
from morphfield.errors import InputError
from morphfield.execution.digest import digest
from morphfield.geometry.arrays import FloatArray
from morphfield.io.discovery import with_unique_ids
from morphfield.io.formats import without_extension
from morphfield.io.ids import id_key
from morphfield.io.shapes.meshes import mesh_from_pyvista
from morphfield.new_subjects.fit import fit
from morphfield.options.commands import ModelOptions
from morphfield.options.declaration import options
from morphfield.study.records import score_columns
from morphfield.study.study import Study


@options
class ShapeModel(ModelOptions, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn transformer that learns a shape model, and turns each subject into a row of features.

    The input is a list, a generator or a dictionary by id, with a path, an array or a mesh for each subject. A subject
    that seems to be an error in the data is left out of the model, but still gets a row, with a warning.

    The features are the scores, in standard deviations. Every option of `build` except `output` and `pair` can be
    given too. `fit` sets `study_`, and writes no files.

    Parameters
    ----------
    n_modes
        How many scores. A fraction takes the modes that hold that share of the variance, and None takes all.
    size
        Whether the logarithm of the size follows the scores, if the study has one.
    """

    n_modes: float | None = field(default=0.95, kw_only=False)
    size: bool = True

    def fit(self, X: Any, y: Any = None) -> Self:
        wanted = self.n_modes
        is_share = isinstance(wanted, Real) and 0 < wanted < 1
        is_count = isinstance(wanted, Integral) and wanted > 0
        if not (wanted is None or is_share or is_count):
            raise InputError(
                f"n_modes is {wanted!r}; use a whole number, a share of the variance below 1, or None for all"
            )
        if self.pair:
            raise InputError(
                "`pair` makes two subjects of each input, and a transformer has one row for it; use `label`"
            )
        subjects = _subjects(X)
        self.study_ = build(subjects, **{option.name: getattr(self, option.name) for option in fields(ModelOptions)})
        shares = self.study_.model.variance_shares
        if wanted is not None and wanted < 1:
            wanted = int(np.searchsorted(shares.cumsum(), wanted)) + 1
        self._modes = min(int(wanted or len(shares)), len(shares))
        self._sized = self.size and self.study_.has_size
        # A training subject keeps the points that it was given, however it comes back.
        self._known = {digest(subjects[id_]): row for id_, row in self._features(self.study_).items()}
        self._first_rows = self.transform(subjects)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> FloatArray:
        """Fits the model and returns the features. The inputs are read only once, so they may be a generator."""
        return self.fit(X, y)._first_rows.copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags(two_d_array=False, one_d_array=True, three_d_array=True, string=True, dict=True)
        tags.no_validation, tags.transformer_tags.preserves_dtype = True, []
        return tags

    def _features(self, study: Study) -> dict[str, FloatArray]:
        """Returns each subject's row of features, by id."""
        sizes = np.log(study.whole.column("size"))[:, None]
        if not self._sized:
            sizes = sizes[:, :0]
        return dict(zip(study.ids, np.hstack([study.scores.to_numpy()[:, : self._modes], sizes]), strict=True))

    def transform(self, X: Any) -> FloatArray:
        """Returns one row of features for each input, in their order."""
        check_is_fitted(self)
        subjects = _subjects(X)
        rows = {id_: self._known.get(digest(item)) for id_, item in subjects.items()}
        if new := {id_: subjects[id_] for id_, row in rows.items() if row is None}:
            shared = {
                name: getattr(self, name)
                for name in ("table", "id_column", "images", "pose", "mirror", "jobs", "scheduler")
            }
            rows |= self._features(fit(self.study_, new, strict=True, include="all", **shared))
        if lost := [id_ for id_, row in rows.items() if row is None]:
            raise InputError(f"input {lost[0]} is not a shape; give one subject for each row")
        return np.array(list(rows.values())).reshape(len(rows), self._modes + self._sized)

    def inverse_transform(self, X: Any) -> FloatArray:
        """Returns corresponding points (rows, points, dim), in the mean pose."""
        check_is_fitted(self)
        rows, model = np.atleast_2d(np.asarray(X, dtype=float)), self.study_.model
        if rows.shape[1] != self._modes + self._sized:
            raise InputError(f"a row has {rows.shape[1]} features, and this model gives {self._modes + self._sized}")
        return np.array([model.instance(row[: self._modes], np.exp(row[-1]) if self._sized else None) for row in rows])

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        size_column = ["log_size"] if self._sized else []
        return np.array(score_columns(self._modes) + size_column, dtype=object)


def _as_input(item: Any) -> Any:
    """Returns a file's name as a path, a PyVista mesh as a mesh, and anything else as it is."""
    if isinstance(item, str | PathLike):
        return Path(item)
    return mesh_from_pyvista(item) if hasattr(item, "n_cells") else item


def _subjects(inputs: Any) -> dict[str, Any]:
    """Returns the inputs by id.

    The ids are their keys, or the names of their files where those differ, so that tables join; or else their
    positions.
    """
    if isinstance(inputs, str | PathLike):
        raise InputError("give a list with one subject for each row, such as sorted(Path(folder).iterdir())")
    rows: Any = inputs
    if isinstance(inputs, Mapping):
        rows = inputs.values()
    elif hasattr(inputs, "to_numpy"):
        rows = inputs.to_numpy()
    if isinstance(rows, np.ndarray) and rows.shape[1:] == (1,):
        rows = rows[:, 0]
    items = [_as_input(row) for row in rows]
    if isinstance(inputs, Mapping):
        return with_unique_ids(zip(map(str, inputs), items, strict=True))
    ids = [without_extension(item.name) for item in items if isinstance(item, Path)]
    if len(set(map(id_key, ids))) < len(items):
        ids = [f"{number:0{len(str(len(items)))}}" for number in range(len(items))]
    return dict(zip(ids, items, strict=True))
