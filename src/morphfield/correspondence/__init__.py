"""Dense correspondence by minimum description length.

`learning` makes an `Atlas` of a cohort, and the atlas registers any later subject. Both go through one `Matcher`, which
`outlines`, `surfaces` and `given` each supply. `objective` is the one cost that outlines and surfaces share.
"""
