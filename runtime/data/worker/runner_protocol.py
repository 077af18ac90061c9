"""What a data worker and its runner agree on.

The shared file begins with the index of the record in hand, which outlives a crash. The frame
follows. The file is sparse, so only the part in use takes memory.
"""

import struct

from runtime.data.encoding.rows import BUFFER_BYTES

RECORD = struct.Struct("q")  # The first field of the runner's `Tracker`.
FRAME_START = 64
SHARED_BYTES = BUFFER_BYTES

COMMAND_HEAD = struct.Struct("Q")  # The length of the `RunnerCommand` that follows.
REPLY = struct.Struct("Q??")  # Where the frame ends; if it is the last; if the pipeline loaded.
