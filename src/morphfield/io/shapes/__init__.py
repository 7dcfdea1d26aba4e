"""Files of meshes, volumes, pictures and polygons."""
