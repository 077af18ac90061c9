"""What a data worker and its runner agree on.

The shared file begins with the index of the record in hand, which outlives a crash. The frame
follows. The file is sparse, so only the part in use takes memory.
"""

import struct

RECORD = struct.Struct("q")  # The first field of the runner's `Tracker`.
FRAME_START = 64
CHUNK_BYTES = 2 << 20
MAX_ELEMENT_BYTES = 256 << 20
SHARED_BYTES = 2 * MAX_ELEMENT_BYTES

COMMAND_HEAD = struct.Struct("Q")  # The length of the `RunnerCommand` that follows.
REPLY = struct.Struct("Q??")  # Where the frame ends; if it is the last; if the pipeline loaded.
