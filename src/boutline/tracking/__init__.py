"""Finding animals in frames, and following them from frame to frame."""
