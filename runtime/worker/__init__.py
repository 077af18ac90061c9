"""The server behind `perdure worker`. It joins sessions, graphs and coordination."""
