from pyanalyzer.cli.main import main

main()
