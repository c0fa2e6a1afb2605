"""List this package's commands."""

from orsikit.cli import list_commands

if __name__ == "__main__":
    list_commands("changedet")
