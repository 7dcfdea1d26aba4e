"""Pairing images with subjects, by id."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from morphfield.errors import InputError
from morphfield.io.discovery import with_unique_ids
from morphfield.io.ids import subjects_named
from morphfield.io.image_search import find_images
from morphfield.wording import listed


def images_by_id(images: Any, inputs: Sequence[Path] = (), match: str | None = None) -> dict[str, Any]:
    """Returns the images by id, from a folder or from a dictionary of paths, arrays or volumes."""
    if isinstance(images, str | os.PathLike):
        paths = find_images(Path(images).expanduser(), inputs, match)
        return {id_: path.absolute() for id_, path in paths.items()}
    if not isinstance(images, Mapping):
        raise InputError("images are paired by id, never by order; give a folder, or a dictionary from id to image")
    return {str(id_): Path(item) if isinstance(item, str | os.PathLike) else item for id_, item in images.items()}


def paired_images(images: Mapping[str, Any], ids: Sequence[str]) -> dict[str, Any]:
    """Returns the images by the id of the subject that each is named after."""
    named = zip(subjects_named(list(images), sorted(set(ids)), own_endings=True), images, strict=True)
    names = with_unique_ids((id_, name) for id_, name in named if id_)
    if not names:
        image_names = f"the images are named like {listed(list(images), 2)}" if images else "there are no images"
        raise InputError(
            f"no image has a subject's id: ids look like {listed(ids, 2)}, and {image_names}; check `images`"
        )
    return {id_: images[name] for id_, name in names.items()}
