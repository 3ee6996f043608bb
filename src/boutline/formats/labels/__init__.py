"""The label files of other programs, and ordinary spreadsheets. One module for each."""
