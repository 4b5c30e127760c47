"""The serial link to a device that runs firmware_sim/."""

from pydoa.link.device import Device
from pydoa.link.listener import Listener
from pydoa.link.wire import LinkError

__all__ = ["Device", "LinkError", "Listener"]
