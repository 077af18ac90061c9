"""What the user's code holds beside its data: generators, open files and an epoch."""
