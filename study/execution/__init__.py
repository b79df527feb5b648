"""Ray start-up and scheduling. Importing this package turns off Ray's reporting and its noise."""

import os

os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    # Under `uv run`, Ray would upload the current folder and build each worker an environment.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune's own handler makes an interrupted run look like a finished one.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The cell folders are the state, so Tune's snapshots of all its trials are never read.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
}
