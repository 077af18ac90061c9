"""The `perdure` command, installed as `runtime.tools`. Its modules import each other relatively."""
