"""Maximum posterior segmentation of one image, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.special import expit

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline
from morphfield.geometry.raster import inside
from morphfield.geometry.shape import Shape, enclosed, moved_together
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.masks import voxel_surface
from morphfield.imaging.views import resampled
from morphfield.models.form_prior import FormPrior
from morphfield.models.neighbours import Neighbours
from morphfield.models.residues import MedialShape
from morphfield.reconstruction.appearance import Appearance, Frame, Look
from morphfield.reconstruction.boundaries import SUREST, Logits, model_fitted, with_remainder
from morphfield.reconstruction.fragments import FragmentModel, fragment_of
from morphfield.reconstruction.levels import LevelFitter

LOOKS = 3
# Patients differ in size by more than a cohort shows. This is the standard deviation that is added, as a share.
FURTHER_SIZE = 0.06
# Another tool's mask is taken at its word wherever it shows an edge.
MASK_BALANCE = 10.0
# Below this share of the usual agreement with the logits.
SECOND_TRY = 0.95
# A result fails below this agreement, or this product of its shares of the usual correlation and agreement (cubed).
LEAST_AGREEMENT, LEAST_RESEMBLANCE = 0.6, 1 / 3
# A patient's scan can correlate poorly, but still agrees this well. Another object with like edges does the opposite.
FAIR_AGREEMENT = 0.83
# Or if its area or volume is this many times more or less than the mean's.
WRONG_SIZE = 4.0
# Below this product, other starts are tried.
# Among several, one may resemble the object by chance, so a later one counts only if it reaches this.
OTHER_STARTS = 0.6


@dataclass(frozen=True)
class Segmented:
    """In the image's space."""

    shapes: list[Shape]  # the corresponding points
    medial: dict[str, MedialShape]
    to_own: Similarity
    confidence: float
    failure: str

    @property
    def surfaces(self) -> list[Shape]:
        """What the mask is filled from."""
        return [shape.detailed for shape in self.medial.values()] or self.shapes


@dataclass(frozen=True)
class _Attempt:
    look: Look
    logits: Logits
    found: Segmented
    correlation: float  # this and the next are shares of what is usual
    agreement: float

    @property
    def resemblance(self) -> float:
        return self.correlation * min(self.agreement, 1) ** 3


@dataclass(frozen=True)
class Segmenter:
    model: FragmentModel
    neighbours: Neighbours
    levels: LevelFitter | None

    def _prior(self, to_own: Similarity) -> FormPrior:
        """In the frame of a look."""
        prior = self.model.prior
        factor = np.concatenate([prior.factor, [FURTHER_SIZE * prior.mean]])
        return replace(prior, mean=prior.mean / to_own.scale, factor=factor / to_own.scale)

    def looked(self, appearance: Appearance, image: Volume, to_own: Similarity) -> tuple[Look, Logits, Similarity]:
        """Each look is from the frame of the last one's answer."""
        frame, guess = Frame(self.model.shapes, appearance.voxel), list(self.model.shapes)
        for number in range(LOOKS):
            look = frame.looked_at(image, to_own, guess)
            logits = look.logits(appearance.network, appearance.balance)
            if number < LOOKS - 1:
                points = np.vstack([shape.points for shape in model_fitted(self._prior(to_own), guess, logits)])
                pose = Similarity.between(frame.mean, points)
                guess, to_own = moved_together(guess, pose.inverse()(points)), pose.then(to_own)
        return look, logits, to_own

    def fitted(self, guess: Sequence[Shape], logits: Logits, to_own: Similarity) -> Segmented:
        """From a guess in the frame of the logits."""
        if self.levels:
            shapes, medial = self.levels.fitted(guess, logits)
        else:
            shapes, medial = with_remainder(model_fitted(self._prior(to_own), guess, logits), logits), {}
            shapes = self.neighbours.parted(shapes)
        found = Segmented(shapes, medial, to_own, 0.0, "")
        solids = [inside(surface, logits.views[0]) for surface in found.surfaces]
        probabilities = [expit(view.values) * (view.values > -SUREST) for view in logits.views]
        agreement = min(2 * c[s].sum() / max(c.sum() + s.sum(), 1) for c, s in zip(probabilities, solids, strict=True))
        return replace(found, confidence=float(agreement))

    def in_image(
        self, appearance: Appearance, image: Volume, near: FloatArray | None, mirrored: bool | None
    ) -> Segmented:
        starts = appearance.localiser.poses_in(image, near, mirrored, self.model.prior.free_size)
        best, least = self._among(appearance, image, starts)
        if least <= best.resemblance < OTHER_STARTS:
            # The edges of another contrast can pass for a patient's, but then its negative is the better likeness.
            negative = replace(image, values=-image.values.astype(float))
            start = appearance.localiser.poses_in(negative, near, mirrored, self.model.prior.free_size)[0]
            least = max(least, self._from(appearance, negative, start).resemblance)
        if best.agreement < SECOND_TRY:
            # A poor first guess lingers in the guesses that follow it, so the mean is put where the answer is.
            pose = Similarity.between(self.model.prior.mean, np.vstack([shape.points for shape in best.found.shapes]))
            best = max(
                best, self._from(appearance, image, pose.then(best.found.to_own)), key=lambda each: each.agreement
            )
        look, found = best.look, best.found
        if self.levels:
            found = self.fitted(found.shapes, replace(best.logits, balance=appearance.medial_balance), found.to_own)
        failure = self._failure(found, found.to_own.scale / starts[0].scale)
        solids = [inside(shape, look.view) for shape in found.shapes]
        if np.mean([look.covered[solid].sum() / max(solid.sum(), 1) for solid in solids]) < 0.5:
            failure = "most of the object would lie outside the image"
        if best.resemblance < least:
            failure = (
                f"the image does not look like the study's there ({best.correlation:.0%} of the usual correlation)"
            )
        return _in_own_space(replace(found, confidence=found.confidence * best.correlation**0.5), failure)

    def _among(self, appearance: Appearance, image: Volume, starts: Sequence[Similarity]) -> tuple[_Attempt, float]:
        """The attempt to go on with, and the resemblance that its result must reach."""
        best = first = self._from(appearance, image, starts[0])
        for other in starts[1:]:
            if best.resemblance < OTHER_STARTS:
                best = max(best, self._from(appearance, image, other), key=lambda each: each.resemblance)
        if first.resemblance >= LEAST_RESEMBLANCE and first.agreement >= FAIR_AGREEMENT:
            return (first if best.resemblance < OTHER_STARTS else best), LEAST_RESEMBLANCE
        return best, OTHER_STARTS

    def _from(self, appearance: Appearance, image: Volume, start: Similarity) -> _Attempt:
        """With the point model, which is the quicker."""
        look, logits, to_own = self.looked(appearance, image, start)
        found = replace(self, levels=None).fitted(look.guess, logits, to_own)
        correlation = np.clip(
            np.vdot(look.profiles(found.shapes), appearance.profiles) / appearance.usual_correlation, 0, 1
        )
        return _Attempt(look, logits, found, float(correlation), found.confidence / appearance.usual_agreement)

    def in_masks(self, probabilities: Sequence[Volume], mirrored: bool | None) -> Segmented | None:
        """From each object's probability, on one grid. None if an object is nowhere likely."""
        outlines = [_rough_boundary(each) for each in probabilities]
        if not all(outlines):
            return None
        voxel = float(abs(np.linalg.det(probabilities[0].axes)) ** (1 / probabilities[0].values.ndim))
        fit = self.model.candidates(
            fragment_of([each for each in outlines if each]), voxel, mirrored, keep_pose=False, most=1
        )[0]
        to_own, guess = fit.to_model.inverse(), moved_together(self.model.shapes, fit.form)
        frame = Frame.of(self.model.shapes, 0.75 * voxel / to_own.scale)
        views = [resampled(each, frame.grid(guess), to_own) for each in probabilities]
        views = [
            (replace(v, values=np.clip(ndimage.gaussian_filter(v.values, 0.5) * seen, 1e-9, 1 - 1e-9)), seen)
            for v, seen in views
        ]
        logits = [
            replace(view, values=np.clip(np.log(view.values / (1 - view.values)), -SUREST, SUREST)) for view, _ in views
        ]
        found = self.fitted(guess, Logits(logits, frame.reach / 2, MASK_BALANCE), to_own)
        # What the mask has beyond the grid counts against the result too.
        given = sum(each.values.sum() for each in probabilities) * voxel ** guess[0].points.shape[1]
        seen = sum(view.values.sum() for view, _ in views) * (frame.voxel * to_own.scale) ** guess[0].points.shape[1]
        found = replace(found, confidence=found.confidence * min(1, 2 * seen / (seen + given)))
        return _in_own_space(found, self._failure(found, 1.0 if self.model.prior.free_size else to_own.scale))

    def _failure(self, found: Segmented, scale: float) -> str:
        dim = found.shapes[0].points.shape[1]
        ratio = sum(map(enclosed, found.shapes)) * scale**dim / sum(map(enclosed, self.model.shapes))
        if not 1 / WRONG_SIZE < ratio < WRONG_SIZE:
            return f"the best fit is {ratio:.2g} times the usual size"
        return "no plausible shape explains it" if found.confidence < LEAST_AGREEMENT else ""


def _in_own_space(found: Segmented, failure: str) -> Segmented:
    shapes = [shape.moved(found.to_own(shape.points)) for shape in found.shapes]
    medial = {name: shape.transformed(found.to_own) for name, shape in found.medial.items()}
    return replace(found, shapes=shapes, medial=medial, failure=failure)


def _rough_boundary(probabilities: Volume) -> Shape | None:
    """Of all the pieces that are not specks. An outline is that of the largest, once gaps are closed."""
    from skimage.measure import find_contours

    pieces = ndimage.label(probabilities.values > 0.5)[0]
    sizes = np.bincount(pieces.ravel())[1:]
    if sizes.max(initial=0) < 8:
        return None
    mask = replace(probabilities, values=np.append(False, sizes >= 0.1 * sizes.max())[pieces]).cropped(margin=1)
    if mask.values.ndim == 3:
        surface = voxel_surface(ndimage.binary_fill_holes(mask.values))
        return surface.moved(mask.to_world(surface.points)).smoothed(4).forwards()
    for radius in 2.0 ** np.arange(12) - 1:
        wide = mask.cropped(margin=int(radius) + 2)
        closed = ndimage.distance_transform_edt(ndimage.distance_transform_edt(~wide.values) <= radius) > radius
        if ndimage.label(closed)[1] == 1:
            break
    contour = max(find_contours(ndimage.gaussian_filter(1.0 * closed, 1), 0.5), key=len, default=None)
    return None if contour is None else Outline(wide.to_world(contour[:-1])).forwards()
