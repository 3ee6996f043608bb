"""Backbones, heads, and the tokens that pass between them."""
