"""The commands of `./dev`, one module each.

A module's name is the command, the first line of its docstring is its help, and
`main(arguments: list[str])` runs it and may return an exit status.
"""
