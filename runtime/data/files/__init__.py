"""Finding files and objects, and reading their bytes. Runs in trainers and on data workers."""
