"""Run the command line, for `python -m chronicler`."""

from chronicler.cli import main

main()
