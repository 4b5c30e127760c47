"""Prints pip constraints that hold each dependency at the lowest version that is allowed."""

import re
from importlib.metadata import requires

if __name__ == "__main__":
    for requirement in requires("pydoa-sonar") or ():
        if floor := re.match(r"([\w-]+)>=([\d.]+)", requirement):
            print(f"{floor[1]}=={floor[2]}")
