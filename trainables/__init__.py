"""How one model trains and is scored. Only `tune` needs Ray; nothing here needs MLflow."""

from trainables.host.compiled import ensure_kernel_cache

ensure_kernel_cache()
