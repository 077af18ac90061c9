"""Running graphs on a worker, with variables that outlive it. Nothing here is public.

service ─► manager ─► executor ─► kernels
                         │ ├────► rendezvous, pulls     tensors to and from other tasks
                         └─► committer ─► decide ─► state    writes, by way of the journal
"""
