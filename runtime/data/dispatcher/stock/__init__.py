"""`/tensorflow.data.DispatcherService/`, as an adapter on the dispatcher's own model."""
