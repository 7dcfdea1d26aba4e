"""Medial models (m-reps): section 2 of Lu, Pizer and Joshi.

A figure is a grid of `atoms`. Their spoke ends are the corners of a closed `cage`, which implies a smooth boundary by
`subdivision`. `fitting` moves the atoms until that boundary meets a surface, and `displacement` adds what is left.
"""
