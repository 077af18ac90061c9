"""The manual agrees with the worker. `python -m tests.graphs.test_docs` rewrites the op list."""

import re
import textwrap
from pathlib import Path

from runtime.graphs.kernels import FAMILIES, KERNELS

DOCS = Path(__file__).parents[2] / "docs"
HEAD = """# Ops

These are the {count} ops that a `perdure worker` [runs](graphs.md), under TensorFlow's names. Those
that begin with `Perdure` are its own. The list is generated from the kernel registry, by
`python -m tests.graphs.test_docs`.
"""


def ops_page():
    page = [HEAD.format(count=len(KERNELS))]
    for family in FAMILIES:
        ops = [op for op, each in KERNELS.items() if each.function.__module__ == family.__name__]
        names = textwrap.fill(" ".join(f"`{op}`" for op in sorted(ops)), 100)
        page.append(f"## {family.__doc__.splitlines()[0].rstrip('.')}\n\n{names}\n")
    return "\n".join(page)


def test_the_list_of_ops_is_fresh_and_whole():
    page = (DOCS / "ops.md").read_text()
    assert page == ops_page()
    assert set(re.findall(r"`(\w+)`", page)) >= set(KERNELS)


def test_the_examples_for_our_client_run(servers, sqlite_journal, capsys):
    workers = [servers("worker", sqlite_journal, "--task", n).start() for n in range(2)]
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "graphs.md").read_text(), re.DOTALL)
    script = "\n".join(block for block in blocks if "tf." not in block)
    for port, worker in enumerate(workers, 2222):
        script = script.replace(f"127.0.0.1:{port}", worker.address)
    exec(script, {})
    promised = re.findall(r"print\(.*\)  # (.*)", script)
    assert capsys.readouterr().out.splitlines() == promised != []


if __name__ == "__main__":
    (DOCS / "ops.md").write_text(ops_page())
