"""V-JEPA's self-supervised training, continued on unlabelled footage."""
