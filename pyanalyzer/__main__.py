"""Run the command line as `python -m pyanalyzer`."""

from pyanalyzer.cli.main import main

main()
