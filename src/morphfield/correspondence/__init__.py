"""Dense correspondence by minimum description length.

`objective` is the one cost that outlines and surfaces share. `cohort` alternates between improving each subject
against a frozen `Reference` and updating that reference. `outlines` and `surfaces` supply what differs: the pose
search, the starting match, and how points move on a shape.
"""
