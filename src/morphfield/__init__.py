"""Statistical shape models from outlines, masks and meshes.

study = morphfield.build("labels/", table="subjects.csv", output="study/")
study.scores
model = morphfield.load("study/").model
"""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
