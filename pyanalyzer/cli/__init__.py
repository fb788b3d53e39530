"""The command line: a file per command, with what they share in options/ and output/.

These modules import the rest of the program inside their functions, so that `--help` answers at once.
"""
