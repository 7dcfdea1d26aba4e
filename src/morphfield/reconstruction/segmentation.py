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
# Individuals differ in size by more than a cohort shows. This is the standard deviation that is added, as a share.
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
    """This is the result of segmenting one image, in the image's space."""

    shapes: list[Shape]  # the corresponding points
    medial: dict[str, MedialShape]
    to_own: Similarity
    confidence: float
    failure: str

    @property
    def surfaces(self) -> list[Shape]:
        """Returns the shapes that the mask is filled from: the medial boundaries if any, or else the points' shapes."""
        return [shape.detailed for shape in self.medial.values()] or self.shapes


@dataclass(frozen=True)
class _Attempt:
    """An attempt is the point model's fit from one start, with measures of how well it matches the image."""

    look: Look
    logits: Logits
    found: Segmented
    correlation: float  # this and the next are shares of what is usual
    agreement: float

    @property
    def resemblance(self) -> float:
        """Returns the correlation and the agreement as one score, which is one for a usual image."""
        return self.correlation * min(self.agreement, 1) ** 3


@dataclass(frozen=True)
class Segmenter:
    model: FragmentModel
    neighbours: Neighbours
    levels: LevelFitter | None

    def _prior(self, to_own: Similarity) -> FormPrior:
        """Returns the prior in the frame of a look, with further variance of size."""
        prior = self.model.prior
        factor = np.concatenate([prior.factor, [FURTHER_SIZE * prior.mean]])
        return replace(prior, mean=prior.mean / to_own.scale, factor=factor / to_own.scale)

    def looked(self, appearance: Appearance, image: Volume, to_own: Similarity) -> tuple[Look, Logits, Similarity]:
        """Returns the last of several looks at the image, its logits, and the transform from its frame to the image.

        Each look is from the frame of the answer to the one before.
        """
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
        """Returns the objects fitted to the logits from a guess, both in the frame of the logits."""
        if self.levels:
            shapes, medial = self.levels.fitted(guess, logits)
        else:
            shapes, medial = with_remainder(model_fitted(self._prior(to_own), guess, logits), logits), {}
            shapes = self.neighbours.parted(shapes)
        result = Segmented(shapes, medial, to_own, 0.0, "")
        solids = [inside(surface, logits.views[0]) for surface in result.surfaces]
        probabilities = [expit(view.values) * (view.values > -SUREST) for view in logits.views]
        agreement = min(
            2 * probability[solid].sum() / max(probability.sum() + solid.sum(), 1)
            for probability, solid in zip(probabilities, solids, strict=True)
        )
        return replace(result, confidence=float(agreement))

    def in_image(
        self, appearance: Appearance, image: Volume, near: FloatArray | None, mirrored: bool | None
    ) -> Segmented:
        """Returns the segmentation of a grey-level image. Its `failure` gives the reason if it is not to be trusted."""
        starts = appearance.localiser.poses_in(image, near, mirrored, self.model.prior.free_size)
        best, least_resemblance = self._best_attempt(appearance, image, starts)
        if least_resemblance <= best.resemblance < OTHER_STARTS:
            # The edges of another contrast can pass for a patient's, but then its negative is the better likeness.
            negative = replace(image, values=-image.values.astype(float))
            start = appearance.localiser.poses_in(negative, near, mirrored, self.model.prior.free_size)[0]
            least_resemblance = max(least_resemblance, self._attempt_from(appearance, negative, start).resemblance)
        if best.agreement < SECOND_TRY:
            # A poor first guess lingers in the guesses that follow it, so the mean is put where the answer is.
            pose = Similarity.between(self.model.prior.mean, np.vstack([shape.points for shape in best.found.shapes]))
            best = max(
                best,
                self._attempt_from(appearance, image, pose.then(best.found.to_own)),
                key=lambda attempt: attempt.agreement,
            )
        look, result = best.look, best.found
        if self.levels:
            result = self.fitted(result.shapes, replace(best.logits, balance=appearance.medial_balance), result.to_own)
        failure = self._failure(result, result.to_own.scale / starts[0].scale)
        solids = [inside(shape, look.view) for shape in result.shapes]
        if np.mean([look.covered[solid].sum() / max(solid.sum(), 1) for solid in solids]) < 0.5:
            failure = "most of the object would lie outside the image"
        if best.resemblance < least_resemblance:
            failure = (
                f"the image does not look like the study's there ({best.correlation:.0%} of the usual correlation)"
            )
        return _in_image_space(replace(result, confidence=result.confidence * best.correlation**0.5), failure)

    def _best_attempt(
        self, appearance: Appearance, image: Volume, starts: Sequence[Similarity]
    ) -> tuple[_Attempt, float]:
        """Returns the attempt to go on with, and the resemblance that its result must reach."""
        best = first = self._attempt_from(appearance, image, starts[0])
        for start in starts[1:]:
            if best.resemblance < OTHER_STARTS:
                best = max(best, self._attempt_from(appearance, image, start), key=lambda attempt: attempt.resemblance)
        if first.resemblance >= LEAST_RESEMBLANCE and first.agreement >= FAIR_AGREEMENT:
            return (first if best.resemblance < OTHER_STARTS else best), LEAST_RESEMBLANCE
        return best, OTHER_STARTS

    def _attempt_from(self, appearance: Appearance, image: Volume, start: Similarity) -> _Attempt:
        """Returns the attempt from one start. It uses the point model, which is the quicker."""
        look, logits, to_own = self.looked(appearance, image, start)
        result = replace(self, levels=None).fitted(look.guess, logits, to_own)
        correlation = np.clip(
            np.vdot(look.profiles(result.shapes), appearance.profiles) / appearance.usual_correlation, 0, 1
        )
        return _Attempt(look, logits, result, float(correlation), result.confidence / appearance.usual_agreement)

    def in_masks(self, probabilities: Sequence[Volume], mirrored: bool | None) -> Segmented | None:
        """Returns the segmentation from each object's probability on one grid, or None if one is nowhere likely."""
        outlines = [_rough_boundary(volume) for volume in probabilities]
        if not all(outlines):
            return None
        voxel = float(abs(np.linalg.det(probabilities[0].axes)) ** (1 / probabilities[0].values.ndim))
        fit = self.model.candidates(
            fragment_of([outline for outline in outlines if outline]), voxel, mirrored, keep_pose=False, most=1
        )[0]
        to_own, guess = fit.to_model.inverse(), moved_together(self.model.shapes, fit.form)
        frame = Frame.of(self.model.shapes, 0.75 * voxel / to_own.scale)
        views = []
        for volume in probabilities:
            view, covered = resampled(volume, frame.grid(guess), to_own)
            smooth = ndimage.gaussian_filter(view.values, 0.5) * covered
            views.append(replace(view, values=np.clip(smooth, 1e-9, 1 - 1e-9)))
        logits = [
            replace(view, values=np.clip(np.log(view.values / (1 - view.values)), -SUREST, SUREST)) for view in views
        ]
        result = self.fitted(guess, Logits(logits, frame.reach / 2, MASK_BALANCE), to_own)
        dim = guess[0].points.shape[1]
        # What the mask has beyond the grid counts against the result too.
        whole_size = sum(volume.values.sum() for volume in probabilities) * voxel**dim
        seen_size = sum(view.values.sum() for view in views) * (frame.voxel * to_own.scale) ** dim
        result = replace(result, confidence=result.confidence * min(1, 2 * seen_size / (seen_size + whole_size)))
        return _in_image_space(result, self._failure(result, 1.0 if self.model.prior.free_size else to_own.scale))

    def _failure(self, result: Segmented, scale: float) -> str:
        """Returns why the result is not to be trusted, or an empty string if there is no reason."""
        dim = result.shapes[0].points.shape[1]
        ratio = sum(map(enclosed, result.shapes)) * scale**dim / sum(map(enclosed, self.model.shapes))
        if not 1 / WRONG_SIZE < ratio < WRONG_SIZE:
            return f"the best fit is {ratio:.2g} times the usual size"
        return "no plausible shape explains it" if result.confidence < LEAST_AGREEMENT else ""


def _in_image_space(result: Segmented, failure: str) -> Segmented:
    """Returns the result carried from the frame of the logits to the image's space, with this `failure`."""
    shapes = [shape.moved(result.to_own(shape.points)) for shape in result.shapes]
    medial = {name: shape.transformed(result.to_own) for name, shape in result.medial.items()}
    return replace(result, shapes=shapes, medial=medial, failure=failure)


def _rough_boundary(probabilities: Volume) -> Shape | None:
    """Returns the boundary of all the likely pieces that are not specks, or None if there is none.

    An outline is that of the largest piece, once gaps are closed.
    """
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
