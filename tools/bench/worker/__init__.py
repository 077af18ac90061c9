"""`perdure bench worker`: one stock TensorFlow client, against us and against a stock server."""
