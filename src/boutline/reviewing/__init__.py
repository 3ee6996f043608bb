"""Checking and correcting bouts in a browser, and auditing them. It needs no model."""
