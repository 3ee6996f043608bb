"""From scores to bouts, and from bouts to numbers and a report. Nothing here needs a model."""
