"""Maximum posterior segmentation of one image, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.special import expit

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline
from morphfield.geometry.raster import inside
from morphfield.geometry.shape import Shape, moved_together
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
from morphfield.reconstruction.ranking import MASK_RANKING

LOOKS = 3
# Individuals differ in size by more than a cohort shows. This is the standard deviation that is added, as a share.
FURTHER_SIZE = 0.06
# Another tool's mask is taken at its word wherever it shows an edge.
MASK_BALANCE = 10.0


@dataclass(frozen=True)
class Segmented:
    """This is the result of segmenting one image, in the image's space."""

    shapes: list[Shape]  # the corresponding points
    medial: dict[str, MedialShape]
    to_own: Similarity
    confidence: float
    failure: str = ""  # why it is refused
    doubt: str = ""  # or why it should be looked at

    @property
    def surfaces(self) -> list[Shape]:
        """Returns the shapes that the mask is filled from: the medial boundaries if any, or else the points' shapes."""
        return [shape.detailed for shape in self.medial.values()] or self.shapes


@dataclass(frozen=True)
class Attempt:
    """An attempt is the point model's fit from one start, with measures of how well it matches the image."""

    look: Look
    logits: Logits
    found: Segmented  # whose confidence is its agreement with the logits
    correlation: float  # of the intensities around it with the cohort's
    seen: float  # the share of it that lies in the image

    @property
    def score(self) -> float:
        """Returns the measures as one number from 0 to 1. A patient's scan may correlate poorly, but still agrees."""
        return self.correlation * self.found.confidence**3 * self.seen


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
        result = Segmented(shapes, medial, to_own, 0.0)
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
        """Returns the segmentation of a grey-level image, from the first start whose result is not refused."""
        ranking, attempts = appearance.ranking, []
        for start in appearance.localiser.poses_in(image, near, mirrored, self.model.prior.free_size):
            attempts.append(self.attempt_from(appearance, image, start))
            if not ranking.refuses(attempts[-1].score):
                break
        best = max(attempts, key=lambda attempt: attempt.score)
        if not ranking.is_sure(best.score):
            best = self.tried_again(appearance, image, best)
        result = best.found
        if ranking.refuses(best.score):
            failure = "the image does not look like the study's: its best fit is no better than a wrong one"
            result = replace(result, failure=failure)
        elif self.levels:
            result = self.fitted(result.shapes, replace(best.logits, balance=appearance.medial_balance), result.to_own)
        if not (result.failure or ranking.is_sure(best.score)):
            doubt = (
                "it fits less well than any of the study's held-out scans"
                if best.score < ranking.true_floor
                else "a fit in the wrong place can score as well"
            )
            result = replace(result, doubt=doubt)
        likeness = min(best.correlation / appearance.usual_correlation, 1)
        return _in_image_space(replace(result, confidence=result.confidence * likeness**0.5))

    def tried_again(self, appearance: Appearance, image: Volume, attempt: Attempt) -> Attempt:
        """Returns the better of an attempt and one from the mean in its place, since a poor first guess lingers."""
        pose = Similarity.between(self.model.prior.mean, np.vstack([shape.points for shape in attempt.found.shapes]))
        again = self.attempt_from(appearance, image, pose.then(attempt.found.to_own))
        return again if again.score > attempt.score else attempt

    def attempt_from(self, appearance: Appearance, image: Volume, start: Similarity) -> Attempt:
        """Returns the attempt from one start."""
        return self.scored(appearance, *self.looked(appearance, image, start))

    def scored(self, appearance: Appearance, look: Look, logits: Logits, to_own: Similarity) -> Attempt:
        """Returns the attempt that ends with this look. It uses the point model, which is the quicker."""
        result = replace(self, levels=None).fitted(look.guess, logits, to_own)
        correlation = max(float(np.vdot(look.profiles(result.shapes), appearance.profiles)), 0)
        solids = [inside(shape, look.view) for shape in result.shapes]
        seen = np.mean([look.covered[solid].sum() / max(solid.sum(), 1) for solid in solids])
        return Attempt(look, logits, result, correlation, float(seen))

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
        if MASK_RANKING.refuses(result.confidence):
            result = replace(result, failure="no plausible shape explains it")
        elif not MASK_RANKING.is_sure(result.confidence):
            result = replace(result, doubt="the nearest plausible shape is far from the mask")
        return _in_image_space(result)


def _in_image_space(result: Segmented) -> Segmented:
    """Returns the result carried from the frame of the logits to the image's space."""
    shapes = [shape.moved(result.to_own(shape.points)) for shape in result.shapes]
    medial = {name: shape.transformed(result.to_own) for name, shape in result.medial.items()}
    return replace(result, shapes=shapes, medial=medial)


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
