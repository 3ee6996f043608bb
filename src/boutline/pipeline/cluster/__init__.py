"""Carrying out a command as jobs on a Slurm cluster."""
