"""Each subject's pose and hand, and how sure they are.

`boundaries` and `given` list a subject's candidates. `cost` and `prior` price them, `choice` decides for a cohort
with the help of `folding`, and `search` finds the template to decide against. `reference` decides for a later subject.
"""
