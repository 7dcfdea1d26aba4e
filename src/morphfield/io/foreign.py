"""Files of kinds that are not read. They are sound, so they are named for what they are."""

from pathlib import Path

from morphfield.errors import InputError, NotASubject

_AS_MESH, _AS_VOLUME = "export it as PLY or STL", "export it as NRRD or NIfTI"
# By how the file starts, since other formats have the same extension.
_STARTS = {
    b"# HyperSurface": ("an Amira surface", _AS_MESH),
    b"OFF BINARY": ("a binary OFF file", _AS_MESH),
    b"ENVI": ("an ENVI header", _AS_VOLUME),
    b"!INTERFILE": ("an Interfile header", _AS_VOLUME),
    b"#?RADIANCE": ("a Radiance picture", "export it as PNG"),
    b"version https://git-lfs": ("a Git LFS pointer", "fetch the file itself with git lfs pull"),
}
CELLPOSE_OUTLINES = "_cp_outlines.txt"
_EXTENSIONS = {
    ".am": ("an Amira file", f"{_AS_VOLUME}, or as a mesh"),
    ".mnc": ("a MINC volume", _AS_VOLUME),
    ".czi": ("a Zeiss image", "export its labels as TIFF"),
    ".nd2": ("a Nikon image", "export its labels as TIFF"),
    ".lif": ("a Leica image", "export its labels as TIFF"),
    ".mat": ("a MATLAB file", "save its points as CSV"),
    ".wrl": ("a VRML scene", _AS_MESH),
    ".fbx": ("an FBX scene", _AS_MESH),
    ".step": ("a CAD model", _AS_MESH),
    ".stp": ("a CAD model", _AS_MESH),
    ".mrb": ("a 3D Slicer scene", "save its segmentation as .seg.nrrd"),
    ".morphoj": ("a MorphoJ project", "export its raw coordinates as text"),
}


def is_stata(start: bytes) -> bool:
    """Returns whether a file that starts with these bytes is Stata's, since Stata and NTS both use .dta.

    An earlier Stata file starts with its release, its byte order and a one.
    """
    return start.startswith(b"<stata_dta>") or (b"f" <= start[:1] <= b"s" and start[1:3] in {b"\1\1", b"\2\1"})


def foreign_kind(name: str) -> str:
    """Returns a message for a file that is known by its extension, or else nothing."""
    if name.lower().endswith("_seg.npy"):
        return (
            "it is Cellpose's pickle, which could run code and is never opened; in Cellpose, save the masks as PNG or "
            "TIFF, and give those with `label='each'`"
        )
    known = _EXTENSIONS.get(Path(name).suffix.lower())
    return "it is {}, which is a kind that is not read; {}".format(*known) if known else ""


def check_kind(path: Path) -> None:
    """Raises `InputError` for a file that starts as one of another kind."""
    if path.name.lower().endswith(CELLPOSE_OUTLINES):
        raise InputError("it holds Cellpose's outlines of many instances; use `label='each'`")
    with path.open("rb") as file:
        start = file.read(64)
    if path.suffix.lower() == ".dta" and is_stata(start):
        raise NotASubject("it is a Stata table; to use it as covariates, give it with `table`")
    for mark, (kind, advice) in _STARTS.items():
        if start.startswith(mark) and path.suffix.lower() not in {".csv", ".txt"}:
            raise InputError(f"it is {kind}, which is a kind that is not read; {advice}")
