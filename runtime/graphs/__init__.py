"""Running graphs on a worker, with variables that outlive it. Nothing here is public.

service ─► partial ─► execution ─► kernels ─► variables
                          ├──────► transfer                     tensors to and from other tasks
                          └──────► commit ─► decide ─► state    writes, by way of the journal
"""
