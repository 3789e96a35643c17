"""Times clbench beside its peers on the same work. Run `python -m perf --help`."""

from clbench.core.process import claim_process

claim_process()  # As the command line does, and before torch is imported.
