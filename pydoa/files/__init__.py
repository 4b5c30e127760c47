"""Users' files: geometry and recordings in, and output that never harms what is there."""

from pydoa.files.geometry import read_array
from pydoa.files.opening import open_recording, open_recordings
from pydoa.files.recording import Recording
from pydoa.files.writing import output

__all__ = ["Recording", "open_recording", "open_recordings", "output", "read_array"]
