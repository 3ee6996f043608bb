"""Fitting a head and a bout rule to labelled tokens."""
