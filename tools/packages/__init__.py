"""Cache entries that hold packages. None needs root, and none writes outside the cache."""

from tools.packages.apt import DebianFiles
from tools.packages.conda import Conda
from tools.packages.debian import Debian
from tools.packages.pypi import WheelFiles, Wheels

__all__ = ["Conda", "Debian", "DebianFiles", "WheelFiles", "Wheels"]
