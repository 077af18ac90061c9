"""A stock parameter server: `python -m THIS CLUSTER_JSON`. It says when it is serving."""

import json
import os
import sys

from runtime.processes import follow_parent

if __name__ == "__main__":
    follow_parent(lambda: os._exit(0))
    import tensorflow as tf

    server = tf.distribute.Server(json.loads(sys.argv[1]), "ps", 0)
    print("serving", flush=True)
    server.join()
