"""Statismo's HDF5 models, which Scalismo reads."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import IntArray
from morphfield.io.hdf5 import new_hdf5


def write_statismo(path: Path, gaussian: LowRankGaussian, cells: IntArray) -> None:
    """Writes a model in which a shape is mean + basis · (√variance ⊙ scores), with its coordinates interleaved."""
    dim = cells.shape[1]
    path.parent.mkdir(parents=True, exist_ok=True)
    with new_hdf5(path) as file:
        file["version/majorVersion"], file["version/minorVersion"] = np.int32(0), np.int32(9)
        parts = {
            "mean": gaussian.mean,
            "pcaBasis": gaussian.modes.T,
            "pcaVariance": gaussian.variances,
            "noiseVariance": 0,
        }
        for name, values in parts.items():
            file[f"model/{name}"] = np.asarray(values, np.float32)
        file["representer/points"] = gaussian.mean.reshape(-1, dim).T.astype(np.float32)
        file["representer/cells"] = cells.T.astype(np.int32)
        file["representer"].attrs["name"] = np.bytes_("itkStandardMeshRepresenter")
        file["representer"].attrs["datasetType"] = np.bytes_("POLYGON_MESH" if dim == 3 else "LINE_MESH")
        file["modelinfo/build-time"] = np.bytes_(datetime.now(UTC).ctime())
