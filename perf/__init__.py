"""Times clbench beside its peers on the same work. Run `python -m perf --help`."""

import os

from clbench.core.process import claim_process

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # TRL's trainers would report their use.
claim_process()  # As the command line does, and before torch is imported.
