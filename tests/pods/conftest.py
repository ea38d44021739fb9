"""These tests need a cluster with pods, and run only when one is named. See `run` in this folder."""

import os

collect_ignore_glob = [] if os.environ.get("CRDHOOK_POD_KUBECONFIG") else ["*"]
