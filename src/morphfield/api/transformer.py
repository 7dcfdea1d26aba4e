"""Shape scores as a scikit-learn transformer, so that cross-validation learns the correspondence inside each fold."""

from __future__ import annotations

from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from morphfield.api.build import build
from morphfield.api.fit import fit
from morphfield.correspondence.pose_choice import PoseRule
from morphfield.correspondence.settings import Method
from morphfield.errors import InputError
from morphfield.execution.digest import digest
from morphfield.geometry.arrays import FloatArray
from morphfield.grooming.groomed import Piece
from morphfield.io.meshes import mesh_from_pyvista
from morphfield.study.options import Labels
from morphfield.study.study import Study, score_columns


class ShapeModel(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Each input is one subject: a path, an array or a mesh. Nothing is written, and no subject is ever left out.

    The features are the first `n_modes` scores, in standard deviations, and then the logarithm of the size if `size` is
    true and the study has one. A fraction takes the modes that hold that share of the variance, and None takes all.
    The other parameters are those of `morphfield.build`. `fit` sets `study_`.
    """

    def __init__(
        self,
        n_modes: float | None = 0.95,
        *,
        size: bool = True,
        method: Method = "mdl",
        points: int | None = None,
        label: Labels = None,
        piece: Piece | None = None,
        open: bool = False,
        pose: PoseRule = "auto",
        mirror: str = "auto",
        scale: float | None = None,
        curvature: float = 1.0,
        jobs: int | None = None,
    ) -> None:
        self.n_modes = n_modes
        self.size = size
        self.method = method
        self.points = points
        self.label = label
        self.piece = piece
        self.open = open
        self.pose = pose
        self.mirror = mirror
        self.scale = scale
        self.curvature = curvature
        self.jobs = jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        wanted = self.n_modes
        if not (
            wanted is None or (isinstance(wanted, Real) and wanted > 0 and (wanted < 1 or isinstance(wanted, Integral)))
        ):
            raise InputError(
                f"n_modes is {wanted!r}; use a whole number, a share of the variance below 1, or None for all"
            )
        subjects, options = _subjects(X), {k: v for k, v in self.get_params().items() if k not in {"n_modes", "size"}}
        self.study_ = build(subjects, strict=True, **options)
        shares = self.study_.model.variance_shares
        if wanted is not None and wanted < 1:
            wanted = int(np.searchsorted(shares.cumsum(), wanted)) + 1
        self._modes = min(int(wanted or len(shares)), len(shares))
        self._sized = self.size and self.study_.has_size
        # A training subject keeps the points that it was given, however it comes back.
        self._known = dict(zip(map(digest, subjects.values()), self._features(self.study_, subjects), strict=True))
        return self

    def _features(self, study: Study, subjects: dict[str, Any]) -> FloatArray:
        if lost := set(subjects) - set(study.ids):
            raise InputError(f"input {int(min(lost))} is not a shape; give one subject for each row")
        sizes = np.log(study.subjects.loc[list(study.ids), ["size"] * self._sized].to_numpy(dtype=float))
        return np.hstack([study.scores.to_numpy()[:, : self._modes], sizes])

    def transform(self, X: Any) -> FloatArray:
        """One row for each input, in their order."""
        check_is_fitted(self)
        subjects = _subjects(X)
        rows = {id_: self._known.get(digest(item)) for id_, item in subjects.items()}
        if new := {id_: subjects[id_] for id_, row in rows.items() if row is None}:
            fitted = fit(self.study_, new, pose=self.pose, strict=True, jobs=self.jobs)
            rows |= zip(new, self._features(fitted, new), strict=True)
        return np.array(list(rows.values())).reshape(len(rows), self._modes + self._sized)

    def inverse_transform(self, X: Any) -> FloatArray:
        """Corresponding points (rows, points, dim), in the mean pose."""
        check_is_fitted(self)
        rows, model = np.atleast_2d(np.asarray(X, dtype=float)), self.study_.model
        if rows.shape[1] != self._modes + self._sized:
            raise InputError(f"a row has {rows.shape[1]} features, and this model gives {self._modes + self._sized}")
        return np.array([model.instance(row[: self._modes], np.exp(row[-1]) if self._sized else None) for row in rows])

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        return np.array(score_columns(self._modes) + ["log_size"] * self._sized, dtype=object)


def _subjects(given: Any) -> dict[str, Any]:
    """By their position. A table of paths has one column."""
    if isinstance(given, str | PathLike):
        raise InputError("give a list with one subject for each row, such as sorted(Path(folder).iterdir())")
    rows = given.to_numpy() if hasattr(given, "to_numpy") else given
    items = list(rows[:, 0] if isinstance(rows, np.ndarray) and rows.shape[1:] == (1,) else rows)
    items = [
        Path(i) if isinstance(i, str | PathLike) else mesh_from_pyvista(i) if hasattr(i, "n_cells") else i
        for i in items
    ]
    return {f"{number:0{len(str(len(items)))}}": item for number, item in enumerate(items)}
