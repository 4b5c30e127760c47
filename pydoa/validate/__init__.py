"""Checks the C library, in this process or on a device, against `pydoa.reference`."""

from pydoa.validate.checks import Check, junit
from pydoa.validate.estimates import check_recordings, check_scenes
from pydoa.validate.kernels import check_kernels

__all__ = ["Check", "check_kernels", "check_recordings", "check_scenes", "junit"]
